"""What a user can see of a study. The recorder and the tests look through the same functions."""

import csv
import hashlib
import json
from dataclasses import replace
from pathlib import Path

from exact_boinc.store.database import Store
from exact_boinc.studies.federation.federation import Federation, get_silo
from exact_boinc.studies.federation.sites import outcome_for
from exact_core.data.memory import UNKNOWN
from exact_core.federated.silo_file import read_silo
from exact_core.federated.sites.model import write_site_model
from exact_core.formats.model import read_model, write_model
from tests.support.cli import exact

FAST = "stripes.npz", "--config", "fast.toml"
PAPER = "stripes.npz", "--preset", "paper", "--config", "paper.toml"
NEW_SEARCHES = {
    "finished": [*FAST, "--genomes", 6, "--seed", 1],
    "paper": [*PAPER, "--genomes", 10, "--seed", 2],
    "regression": ["waves.npz", "--config", "fast.toml", "--genomes", 4],
}
# The arguments of `exact resume` that take each local study further.
LOCAL_STUDIES = {
    "finished": ["--genomes", 8],
    "interrupted": [],
    "paper": ["--genomes", 14],
    "learned": ["--genomes", 4],
    "federation": ["--rounds", 3],
    "shared-model": ["--rounds", 3],
    "merged": [],
    "challenged": [],
    "adopted": [],
    "brood": [],
    "tuned": ["--genomes", 14],
    "simplex": ["--genomes", 12],
    "stacks": ["--genomes", 8],
    "unstarted": [],
    "racing": [],
    "regression": ["--genomes", 6],
}
# By release, the searches that used a method which is gone, and so now end elsewhere than they did.
OTHER_METHOD = {
    "c736d69": {"finished", "interrupted", "queued-search"},
    "b9f60c4": {"challenged", "adopted", "brood", "tuned", "simplex", "stacks", "queued-search"},
}
BOINC_STUDIES = "queued-search", "queued-federation"
TRAIN = "train", "best.model", "stripes.npz", "-o", "trained.model", "--epochs", 6

_CLOCK_KEYS = {"seconds", "seconds_left", "deadline", "silent_daemons", "issued_at", "finished_at"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def without_memory(content):
    """A model file as releases wrote it before models remembered their images."""
    return write_model(replace(read_model(content), memory=UNKNOWN, looks=None))


def status(name, *options):
    return json.loads(exact("status", name, "--json", *options))


def exported(name, suffix, *options):
    """Through a file in the working folder."""
    exact("export", name, "-o", f"exported{suffix}", *options)
    return Path(f"exported{suffix}").read_bytes()


def rows(name, *options):
    return list(csv.DictReader(exported(name, ".csv", *options).decode().splitlines()))


def tuned_model(name, silo, db):
    """What releases exported for a site, before it kept the best of its models."""
    with Store.open(db) as store:
        federation = Federation.open(store, name)
        data = read_silo(federation.file(get_silo(federation, silo).data))
        return write_site_model(outcome_for(federation, silo).model("tuned", data))


def observe(name, db):
    """Its status and exports. Drawings and ONNX files may change with their libraries."""
    seen = {"status": status(name, "--db", db), "rows": rows(name, "--db", db)}
    if seen["status"]["kind"] == "search":
        if not seen["status"]["best"]:
            return seen
        return seen | {
            "model": sha256(without_memory(exported(name, ".model", "--db", db))),
            "topology": json.loads(exported(name, ".json", "--db", db)),
        }
    if seen["status"].get("share") == "model":
        return seen | {
            "model": sha256(exported(name, ".model", "--db", db)),
            "silo 2": sha256(tuned_model(name, 2, db)),
        }
    return seen | {
        "optimizer": sha256(exported(name, ".optimizer", "--db", db)),
        "silo 2": sha256(exported(name, ".optimizer", "--silo", 2, "--db", db)),
        "common": sha256(exported(name, ".common", "--yes", "--db", db)),
    }


def resumed(name, db):
    status(name, "--db", db)  # The store remembers the test score that this asks for.
    exact("resume", name, *LOCAL_STUDIES[name], "--workers", 1, "--db", db)
    return timeless(observe(name, db))


def comparison(db):
    return json.loads(
        exact("federate", "compare", "federation", "--workers", 1, "--json", "--db", db)
    )


def timeless(value):
    return _without(value, _CLOCK_KEYS)


def _without(value, keys):
    if isinstance(value, dict):
        return {
            key: _without(_comparable(key, each), keys)
            for key, each in value.items()
            if key not in keys
        }
    return [_without(each, keys) for each in value] if isinstance(value, list) else value


def assert_holds(found, released):
    """Equal, but for keys and columns that a later release has added."""
    # A migration may store more, or less.
    found, released = (_without(it, {"stored_bytes"}) for it in (found, released))
    assert _without_additions(found, released) == released


def assert_ends_well(name, db, found, release, recorded):
    """As the release ended it, or else with all its jobs so far giving the release's results."""
    opened, resumed = recorded["opened"][name], timeless(recorded["resumed"][name])
    if name not in OTHER_METHOD.get(release, ()):
        assert_holds(found, resumed)
        return
    for key in "state", "genomes_evaluated", "budget":
        assert found["status"][key] == resumed["status"][key]
    digests = [
        [row["digest"] for row in it["rows"][: len(opened["rows"])]] for it in (found, resumed)
    ]
    assert digests[0] == digests[1]
    assert found["status"]["best"]["digest"] in exact("verify", name, "--db", db).split()


def _comparable(key, value):
    if key == "test_loss" and value:
        # It comes from the probabilities, where releases took single maps' logits.
        return f"{float(value):.4g}"
    if key == "tried" and value:
        # The archives call the leader of a running race its winner.
        return value.replace("the leader's", "the winner's")
    return value


def _without_additions(found, released):
    if isinstance(found, dict) and isinstance(released, dict):
        return {
            key: _without_additions(found[key], released[key]) for key in released if key in found
        }
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(_without_additions, found, released))
    return found
