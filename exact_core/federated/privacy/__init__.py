"""Differential privacy for each row. docs/privacy.md states the guarantee."""
