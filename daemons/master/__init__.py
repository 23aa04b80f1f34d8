"""Searches and federations over the store: hand out a job, take in a result."""
