"""What a process takes of memory. Importing this imports no JAX."""

import os


def share_cards() -> None:
    """Have JAX take a card's memory as it needs it, and not three quarters at once.

    Otherwise no second shard fits on the card. This must come before JAX computes anything.
    """
    if not {"XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"} & os.environ.keys():
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
