"""The SQLite index, which is a cache. All SQL is in this package, and no connection leaves it."""
