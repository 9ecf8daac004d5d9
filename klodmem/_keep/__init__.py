"""What cannot be rebuilt: the archive, the rules, saved notes and known secrets. No SQL here."""
