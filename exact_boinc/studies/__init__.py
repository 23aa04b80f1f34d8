"""One lifecycle for all work. A search and a federation plug into it (docs/architecture.md)."""
