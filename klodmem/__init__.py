"""Keyword search over coding agents' memory files and transcripts.

The public Python interface is `__version__` and the two protocols in `klodmem.stages`.
Every name that starts with an underscore, modules included, may change in any release.
"""

__version__ = "0.4.0"
