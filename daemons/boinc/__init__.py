"""The BOINC project that the suite is installed in: its settings, files and tables."""
