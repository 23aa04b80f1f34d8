"""What a page shows of a federation."""
