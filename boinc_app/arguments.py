"""The app's arguments, which a host's owner can give in app_config.xml."""

import argparse
from pathlib import Path

from exact_core.limits import MAX_THREADS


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
    parser.add_argument(
        "--nthreads",
        type=int,
        choices=range(1, MAX_THREADS + 1),
        metavar="N",
        help="by default, as many as the client has CPUs set aside for the task",
    )
    return parser
