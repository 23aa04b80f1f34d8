"""What runs on the server: the store, the masters and the BOINC daemons."""
