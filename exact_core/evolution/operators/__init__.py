"""Mutations. Each changes a draft and returns True, or cannot apply and returns False."""
