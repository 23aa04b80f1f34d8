"""Federations over the store, alike for local runs and BOINC (docs/federation.md)."""
