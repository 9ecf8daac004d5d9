"""Making the index match the files and the rules. `indexer.py` is the one way in."""
