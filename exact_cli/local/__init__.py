"""Runs jobs without BOINC: in processes on this machine, or on MPI ranks."""
