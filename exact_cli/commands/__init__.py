"""One module for each subcommand of `exact`."""
