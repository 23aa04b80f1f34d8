"""The EXACT search as pure functions: no storage, no clock (docs/search.md)."""
