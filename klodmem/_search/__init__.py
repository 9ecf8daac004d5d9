"""Searching, browsing and reading. `engine.Engine` is the one API that the server and the CLI share."""
