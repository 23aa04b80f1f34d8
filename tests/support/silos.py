"""Small tasks, optimizers and rounds for the learned optimizer's tests."""

from array import array
from dataclasses import replace

from exact_core.federated.federation import first_optimizer, round_job
from exact_core.federated.optimizee import TrainingProblem
from exact_core.federated.round_files import write_round_job
from exact_core.federated.rows import Rows, Schema, SiloData
from exact_core.federated.settings import MetaTraining, federation_settings
from exact_core.federated.silo_file import agreement_of, read_silo, write_silo
from exact_core.formats.pack import data_digest
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer, weight_count

FEATURES, CLASSES = 9, 3
SCHEMA = Schema(
    features=tuple(f"feature {n}" for n in range(FEATURES)),
    centres=array("f", [0.25] * FEATURES),
    factors=array("f", [2] * FEATURES),
    labels=("a", "b", "c"),
)


def clusters(seed, count=60, typecode="B"):
    """Each class raises every third feature."""
    draws = Stream(seed, "clusters")
    classes = [row % CLASSES for row in range(count)]
    cells = [
        draws.below(150) + 100 * (feature % CLASSES == label)
        for label in classes
        for feature in range(FEATURES)
    ]
    values = cells if typecode == "B" else [cell / 255 for cell in cells]
    return Rows(array(typecode, values), array("H", classes))


def small_problem(hidden=(5,), typecode="B", **training):
    small = {"batch_size": 12, "initial_deviation": 0.3, "sampled_coordinates": 0}
    training = (
        small
        | {"episodes": 14, "horizon": 100, "meta_rate": 0.003, "meta_loss": "training"}
        | training
    )
    return TrainingProblem(SCHEMA, hidden, clusters(1, typecode=typecode), MetaTraining(**training))


def random_optimizer(inputs="adam", seed=0):
    """Its head is not zero, so every weight has a gradient."""
    weights = Stream(seed, "random optimizer").normals(weight_count(inputs), 0.2)
    return Optimizer(inputs=inputs, scale=0.1, weights=weights)


def small_request(training=(), **values):
    short = {"episodes": 3, "horizon": 20, "unroll": 8, "batch_size": 12, "meta_rate": 0.01}
    training = short | {"sampled_coordinates": 32, "meta_loss": "training"} | dict(training)
    request = {"inputs": "adam", "hidden": "4,6,3x3", "rounds": 2, "training": training}
    return federation_settings(request | values)


def silo_file(seed=1, **changes):
    return write_silo(replace(SiloData(SCHEMA, clusters(0), clusters(seed)), **changes))


def first_job(settings, data, *, private=False, optimizer=None):
    job = round_job(
        settings,
        round=1,
        silo=1,
        optimizer=optimizer or first_optimizer(settings),
        agreement=agreement_of(read_silo(data)),
        data_digest=None if private else data_digest(data),
    )
    return write_round_job(job)
