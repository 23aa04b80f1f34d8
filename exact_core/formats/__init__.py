"""The hexfloat text files (docs/formats.md)."""
