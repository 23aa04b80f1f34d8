"""Beginning from a network that is already trained."""
