"""Alembic's script folder. A released migration is never edited."""
