"""Writing to the index. `update.py` runs a pass, and is loaded only when there is work."""
