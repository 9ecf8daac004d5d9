"""Files, locks, folder listings, and which folders make one project."""
