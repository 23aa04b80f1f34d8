"""Checks a host's arithmetic in a moment, since one that differs in a bit earns no credit."""

import os
import sys

from boinc_app.failures import TaskError
from boinc_app.sample_jobs import (
    sample_corrected_round,
    sample_layer_training,
    sample_round,
    sample_training,
)
from exact_core.exit_status import ExitStatus
from exact_core.formats.document import digest_of
from exact_core.jobs import run_job
from exact_core.kernel.cpu import active_path, usable_paths

# tests/app/test_self_test.py holds these results against the double-precision references.
DIGESTS = {
    sample_training: "f3fe5ed68aae0d4121320db7142a7dd1518d7b6c5bb3f749f50bda412b990470",
    sample_layer_training: "f9aac3719a05ee4779424f97148e6782a0ee3c8bca93aa6aab8c605cb5fda7bd",
    sample_round: "147fbf78b8ba2930586c79e90b374450a4f1ef609c589a3baa51ecf9d7ecacbf",
    sample_corrected_round: "2c7e0123d5d2af6019116f2306b675e088277edc63e2d7190d4a620e25bc5f27",
}


def active_path_is_sound() -> bool:
    return all(digest_of(run_job(*sample())) == digest for sample, digest in DIGESTS.items())


def choose_sound_path() -> str:
    """Makes the fastest code path that gives the right bytes the active one."""
    paths = [active_path()] if os.environ.get("EXACT_SIMD") else usable_paths()
    for path in paths:
        os.environ["EXACT_SIMD"] = path
        if active_path_is_sound():
            return path
        print(f"Passing over {path}: it fails the self-test.", file=sys.stderr)
    raise TaskError(
        ExitStatus.WRONG_ARITHMETIC,
        "this computer gets known sums wrong, so its results could earn no credit. Suspect"
        " overclocking, heat, memory or an emulator",
    )


def check_every_path() -> None:
    """Tests each code path of a new build, and exits if one fails."""
    for path in usable_paths():
        os.environ["EXACT_SIMD"] = path
        if not active_path_is_sound():
            sys.exit(f"{path} fails the self-test")
        print(f"{path} passes")


if __name__ == "__main__":
    check_every_path()
