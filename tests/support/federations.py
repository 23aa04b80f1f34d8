"""Federations that take milliseconds, on made-up patients."""

import re
import tomllib

import numpy as np

from exact_boinc.studies.federation.creation import create_federation
from exact_boinc.studies.lifecycle import assimilate, in_flight, issue, rebuild, status
from exact_core.data.options import ReadOptions
from exact_core.federated.settings import federation_settings
from exact_core.federated.silos import make_federation_data
from exact_core.jobs import run_job
from exact_core.kernel.corrector import WEIGHT_COUNT
from tests.support.datasets import write_rows

COLUMNS = ("age", "pulse", "lactate", "outcome")
QUICK_TOML = """\
hidden = [3, 4, [3, 2]]
rounds = 2
[training]
episodes = 3
horizon = 20
unroll = 10
batch_size = 16
meta_rate = 0.02
initial_deviation = 0.5
[evaluation]
seeds = 2
tuning_seeds = 1
"""


def patients(count=300, seed=0):
    """Rows under COLUMNS."""
    values = np.random.default_rng(seed).normal([60, 80, 2], [15, 12, 0.8], (count, 3)).round(3)
    risk = (values[:, 0] - 60) / 15 + (values[:, 2] - 2) / 0.8
    return [[*row, "died" if r > 0 else "lived"] for row, r in zip(values, risk, strict=True)]


def write_patients(path, count=300, seed=0):
    return write_rows(path, [COLUMNS, *patients(count, seed)])


def quick_settings(**changes):
    return federation_settings(tomllib.loads(QUICK_TOML) | changes)


def quick_data(folder, settings, private=()):
    table = write_patients(folder / "patients.csv")
    return make_federation_data([table], settings, ReadOptions(label="outcome"), private)


def quick_federation(store, folder, **changes):
    """On this machine, with no round done."""
    settings = quick_settings(**changes)
    return create_federation(store, quick_data(folder, settings), settings, source="patients.csv")


def round_jobs(federation):
    """Issues the open round's jobs, and returns all that are in flight."""
    while issue(federation, lambda host, since: True):
        pass
    return [rebuild(federation, number) for number in in_flight(federation)]


def answer(federation, job):
    return run_job(job.content, federation.file(job.data))


def answered(federation):
    return sum(silo["state"] == "answered" for silo in status(federation)["silos"])


def finish(federation):
    while jobs := round_jobs(federation):
        for job in jobs:
            assimilate(federation, job.number, answer(federation, job))
    return federation


def assert_only_weights_curve_and_counts(upload, horizon):
    """Accounts for every byte of an upload, without the product's own reader."""
    number = r" -?0x[01](?:\.[0-9a-f]{1,6})?p[-+]\d{1,3}"
    lines = [
        "exact round-result 1",
        'job "[0-9a-f]{64}"',
        r"rows \d{1,8}",
        r"restarts \d{1,7}",
        f"optimizer_weights(?:{number}){{{WEIGHT_COUNT}}}",
        f"probe_curve(?:{number}){{{horizon}}}",
        "sha256 [0-9a-f]{64}",
    ]
    assert re.fullmatch("".join(f"{line}\n" for line in lines), upload.decode("ascii"))
