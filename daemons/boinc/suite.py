"""What the suite adds to a BOINC project. Install and check both work from these lists."""

from typing import NamedTuple

from daemons.boinc.hooks import COMPARE_HOOK, INIT_HOOK


class App(NamedTuple):
    """Every app runs the same bundle. Its templates are `templates/NAME_in` and `NAME_out`."""

    name: str
    title: str


class Program(NamedTuple):
    """`bin/NAME` runs `python -m MODULE --project DIR ARGUMENTS`, then its own arguments."""

    name: str
    module: str
    arguments: tuple[str, ...] = ()


class Daemon(NamedTuple):
    """An entry of config.xml. Its log and its pid file are called `name`."""

    name: str
    command: str


# How many volunteers must return the same bytes.
QUORUM = 2

CNN_APP = App("exact_cnn", "Evolving convolutional networks")

APPS = (CNN_APP,)

PROGRAMS = (
    Program("exact_work_generator", "daemons.work_generator"),
    Program("exact_assimilator", "daemons.assimilator"),
)

DAEMONS = (
    Daemon("exact_work_generator", "exact_work_generator -d 3"),
    Daemon("exact_assimilator", "exact_assimilator -d 3"),
    Daemon(
        "exact_cnn_validator",
        f"script_validator -d 3 --app {CNN_APP.name} --credit_from_wu"
        f" --init_script {INIT_HOOK} --compare_script {COMPARE_HOOK}",
    ),
)
