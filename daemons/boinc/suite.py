"""What the suite adds to a BOINC project. Install and check both work from these lists."""

import shlex
from typing import NamedTuple


class App(NamedTuple):
    """A BOINC app, with the templates `NAME_in` and `NAME_out`. Every app runs the same bundle."""

    name: str
    title: str
    trains_layers: bool = False  # Then its tasks can use several CPUs, or a GPU.


class DaemonEntry(NamedTuple):
    """An entry of config.xml. Its log and its pid file are called `name`."""

    name: str
    command: str


STOCK_VALIDATOR, VALIDATOR = "script_validator", "exact_validator"
# The two scripts that it runs, and the variables that name their pipes.
INIT_HOOK = "exact_validate_init"
COMPARE_HOOK = "exact_validate_compare"
QUESTIONS, ANSWERS = "EXACT_QUESTIONS", "EXACT_ANSWERS"
# A status that neither Python nor a shell gives by accident.
REJECTED = 65

CNN_APP = App("exact_cnn", "Evolving convolutional networks", trains_layers=True)
ROUND_APP = App("exact_round", "Federated learning")
APP_OF_KIND = {"search": CNN_APP, "federation": ROUND_APP}
APPS = tuple(APP_OF_KIND.values())

# A private silo's workunit has no data file. Its host's app_config.xml names one with the flag.
PRIVATE_ROUND_TEMPLATE = "exact_round_private_in"
PRIVATE_DATA_FLAG = "--private-data"

# `bin/NAME` runs `python -m MODULE --project DIR`, with its own arguments after that.
PROGRAMS = {
    "exact_work_generator": "daemons.work_generator",
    "exact_assimilator": "daemons.assimilator",
    "exact_meta_learner": "daemons.meta_learner",
    "exact_housekeeper": "daemons.housekeeper",
    "exact_service": "daemons.service",
    VALIDATOR: "daemons.warm_validator",
}


def _validator(app: App) -> DaemonEntry:
    return DaemonEntry(
        f"{app.name}_validator",
        f"{VALIDATOR} -d 2 --app {app.name} --credit_from_wu"
        f" --init_script {INIT_HOOK} --compare_script {COMPARE_HOOK}",
    )


DAEMONS = (
    *(DaemonEntry(name, f"{name} -d 2") for name in PROGRAMS if name != VALIDATOR),
    *map(_validator, APPS),
)


def plan_class(machine: str) -> str:
    """Returns the plan class for a processor family as `uname -m` names it."""
    return f"exact_linux_{machine}"


WRAPPED_CLASS_PREFIX = "exact_wrapped_"


def wrapped_plan_class(target: str) -> str:
    return WRAPPED_CLASS_PREFIX + target.replace("-", "_")


def threaded_plan_class(plain_class: str) -> str:
    return f"{plain_class}_mt"


def gpu_plan_classes(plain_class: str) -> dict[str, str]:
    """Returns each one's `gpu_type`. BOINC also tells the maker, and OpenCL, from the name."""
    makers = {"nvidia": "nvidia", "ati": "amd", "intel_gpu": "intel"}
    return {f"{plain_class}_opencl_{word}": gpu_type for word, gpu_type in makers.items()}


# script_validator takes exit status 3 as "ask again later", and any other failure as a verdict
# against the volunteer. So the scripts pass on only a deliberate verdict; whatever else goes wrong,
# from a missing interpreter to a killed process, becomes 3.
_SCRIPT = f"""\
#!/bin/sh
trap 'exit 3' HUP INT TERM
trap '' PIPE
check() {{{{
    if [ "${QUESTIONS}" ] && printf '%s\\n' "$$ $*" > "${QUESTIONS}"; then
        # An answer may be left over from a hook that was killed.
        while read -r asker status; do
            [ "$asker" = $$ ] && return "$status"
        done < "${ANSWERS}"
    fi
    {{python}} -m daemons.validator "${{{{0%/*}}}}/.." "$@"
}}}}
{{command}}
case $? in
    0) exit 0 ;;
    {REJECTED}) exit 1 ;;
    *) exit 3 ;;
esac
"""


def hook_scripts(python: str) -> dict[str, str]:
    """Returns each script's text by its name in `bin/`. `python` has the suite installed."""
    # Two clients may compress the same result differently, but mostly they do not.
    commands = {INIT_HOOK: 'check "$@"', COMPARE_HOOK: 'cmp -s -- "$1" "$2" || check "$@"'}
    return {
        name: _SCRIPT.format(python=shlex.quote(python), command=command)
        for name, command in commands.items()
    }
