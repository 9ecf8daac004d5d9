"""Pure functions on text: cleaning, redaction, cutting to size, and words for the index."""
