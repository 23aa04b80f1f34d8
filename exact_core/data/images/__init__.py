"""From files and arrays to 8-bit pixels of one shape."""
