"""A network's graph, its weights, and the recipe that trains it."""
