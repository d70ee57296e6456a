"""``python -m sgdsim``."""

import sys

from sgdsim.cli import main

if __name__ == "__main__":
    sys.exit(main())
