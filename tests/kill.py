"""Runs klodmem, and ends it without any clean-up at a named step.

    python kill.py before|after MODULE:FUNCTION COUNT ARGUMENT...

The exit status is KILLED only if the step was reached that often.
"""

import itertools
import os
import pkgutil
import sys

KILLED = 77


def arm(moment, step, count):
    module, _, path = step.partition(":")
    holder, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"klodmem.{module}:{holder}")
    real, calls = getattr(owner, name), itertools.count(1)

    def fatal(*arguments, **options):
        is_due = next(calls) == count
        if is_due and moment == "before":
            os._exit(KILLED)
        try:
            return real(*arguments, **options)
        finally:
            if is_due:
                os._exit(KILLED)

    setattr(owner, name, fatal)


if __name__ == "__main__":
    from klodmem._front.cli import main

    arm(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    del sys.argv[1:4]
    sys.exit(main())
