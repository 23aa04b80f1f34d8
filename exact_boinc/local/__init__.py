"""Work on this machine or an MPI allocation."""
