"""A stand-in for the parts of a BOINC server that the daemons work with."""
