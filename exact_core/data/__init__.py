"""Data sets: readers, splits and the pack that workers read."""
