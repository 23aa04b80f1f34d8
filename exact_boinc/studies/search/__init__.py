"""A search as a study: the EXACT paper's master, over the store."""
