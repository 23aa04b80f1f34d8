"""A running BOINC server: its folders, its database and its create_work."""
