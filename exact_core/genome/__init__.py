"""A network's graph and its weights."""
