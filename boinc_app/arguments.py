"""The app's arguments, which a host's owner can give in app_config.xml."""

import argparse
from pathlib import Path


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Runs one job of exact-boinc in a BOINC slot.")
    parser.add_argument(
        "--private-data",
        type=Path,
        action="append",
        default=[],
        help="a silo file for workunits that come without data; one for each federation",
    )
    parser.add_argument(
        "--stall-seconds",
        type=int,
        default=3600,
        help="give up after this much CPU time without progress",
    )
    return parser
