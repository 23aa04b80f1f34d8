"""A federation as a study: rounds in which each silo does one job."""
