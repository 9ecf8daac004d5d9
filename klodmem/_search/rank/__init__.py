"""The middle steps of a search: finding candidates, scoring them, and folding repeats."""
