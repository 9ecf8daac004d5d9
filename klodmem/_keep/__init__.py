"""What cannot be rebuilt: the archive, the rules, saved notes and the ledgers. No SQL here."""
