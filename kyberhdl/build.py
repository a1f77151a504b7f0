"""``python -m kyberhdl.build`` is ``kyberhdl build``."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main(["build", *sys.argv[1:]]))
