"""The archive: klodmem's lasting copy of sessions and notes. docs/internals/formats.md has its files."""
