"""The SQLite index, and the stored files that govern it. All SQL is in this package."""
