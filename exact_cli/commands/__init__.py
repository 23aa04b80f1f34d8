"""The subcommands of `exact`. Each reads its arguments, calls the library and prints."""
