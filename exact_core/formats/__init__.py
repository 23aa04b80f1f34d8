"""The hexfloat text files (docs/formats.md), and those for other software."""
