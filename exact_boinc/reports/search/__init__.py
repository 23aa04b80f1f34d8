"""What a page shows of a search."""
