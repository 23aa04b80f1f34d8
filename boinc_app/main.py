"""The app as the task's main program, linked to libboinc_api."""

from pathlib import Path

from boinc_app import api
from boinc_app.arguments import argument_parser
from boinc_app.init_data import restore_cpu_time
from boinc_app.task import run_task


def main() -> None:
    options = argument_parser().parse_args()
    restore_cpu_time(Path.cwd())
    api.connect(options.stall_seconds)
    run_task(api, lambda: options.private_data, options.nthreads)


if __name__ == "__main__":
    main()
