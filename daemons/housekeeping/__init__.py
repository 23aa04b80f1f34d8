"""The housekeeper's chores."""
