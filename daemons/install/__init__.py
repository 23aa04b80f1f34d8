"""Setting up a BOINC project or a private site's client, and checking a project."""
