"""The last step of a search, describing its hits; and reading by ref, and browsing."""
