"""What cannot be rebuilt: the archive, the rules and saved notes. No SQL here."""
