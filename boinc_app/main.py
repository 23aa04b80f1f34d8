"""The app as the task's main program, linked to libboinc_api."""

from boinc_app import api
from boinc_app.arguments import argument_parser
from boinc_app.task import run_task


def main() -> None:
    options = argument_parser().parse_args()
    api.connect(options.stall_seconds)
    run_task(api, lambda: options.private_data, options.nthreads)


if __name__ == "__main__":
    main()
