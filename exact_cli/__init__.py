"""The `exact` command."""
