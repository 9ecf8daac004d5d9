"""The archive: a lasting copy of sessions and notes. See docs/internals/formats.md."""
