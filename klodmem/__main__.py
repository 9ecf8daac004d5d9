import sys

from klodmem._front.cli import main

if not sys.flags.safe_path:
    del sys.path[
        0
    ]  # `python -m` puts the current folder there, and that may be a stranger's project

main()
