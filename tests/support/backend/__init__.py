"""A stand-in for the parts of a BOINC server that the daemons work with.

tests/boinc_server/test_stand_in.py holds it against a real server.
"""
