"""A BOINC project from afar: what a scientist sends to its service, and the client for that."""
