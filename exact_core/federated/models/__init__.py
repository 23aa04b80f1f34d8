"""Federating a model: each silo trains the shared one for some steps, and they are averaged."""
