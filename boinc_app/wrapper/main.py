"""The app as the wrapper's task."""

from pathlib import Path

from boinc_app.arguments import argument_parser
from boinc_app.task import run_task
from boinc_app.wrapper.client import WrapperClient
from boinc_app.wrapper.slot import Slot


def main() -> None:
    options = argument_parser().parse_args()
    slot = Slot(Path.cwd())
    run_task(WrapperClient(slot, options.stall_seconds), slot.private_files, options.nthreads)


if __name__ == "__main__":
    main()
