"""``python -m hmtseg_sklearn`` is the ``hmtseg`` command."""

import sys

from ._cli import main

if __name__ == "__main__":
    sys.exit(main())
