"""The errors that sgdsim raises on purpose. Each names the cause and the remedy."""


class InputError(ValueError):
    """An argument, a flag or a file that sgdsim cannot use."""


class UnstableError(InputError):
    """A setting in which SGD has no stationary law, or none with the moments asked for."""


class LimitError(InputError):
    """A request past a stated limit on memory or work."""
