"""Differential privacy for each patient. docs/privacy.md states the guarantee."""
