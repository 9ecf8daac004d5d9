"""The first two steps of a search: parsing text into terms, and expanding those against the index."""
