"""`python -m klodmem`."""

import sys

from klodmem._front.cli import main

# `python -m` puts the current folder first on the path, and that may be a stranger's project.
if not sys.flags.safe_path:
    del sys.path[0]

main()
