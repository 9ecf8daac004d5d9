"""Finding files and turning them into records. No SQL here."""
