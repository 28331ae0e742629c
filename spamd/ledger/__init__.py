"""The lessons, in SQLite or PostgreSQL. All SQL is in this package."""
