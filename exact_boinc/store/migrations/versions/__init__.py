"""One module for each schema version, named NNNN_subject.py."""
