"""Start gdviz from a checkout; equivalent to the `gdviz` command."""

import sys

from gdviz.cli import main

if __name__ == "__main__":
    sys.exit(main())
