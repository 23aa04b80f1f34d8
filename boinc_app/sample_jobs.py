"""Tiny jobs that between them use each of the kernel's routines."""

from __future__ import annotations

from array import array
from itertools import product

from msgspec.structs import replace

from exact_core.data.examples import ChannelScale, Examples, Pack
from exact_core.federated.learner import RoundPosition
from exact_core.federated.round_files import RoundJob, write_round_job
from exact_core.federated.rows import Rows, Schema, SiloData
from exact_core.federated.settings import MetaTraining
from exact_core.federated.silo_file import agreement_of, read_silo, write_silo
from exact_core.formats.job import TrainingJob, write_job
from exact_core.formats.pack import data_digest, write_pack
from exact_core.genome.chain import Chain, Layer
from exact_core.genome.genes import Edge, Node, Shape
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Inputs, Optimizer, weight_count

_SHAPE = Shape(4, 6, 6)
_CLASSES = 3
_EXAMPLES = 24


def sample_training() -> tuple[bytes, bytes]:
    """Returns a job of arithmetic version 1, and its data."""
    plan = Plan(keep="last", shift=1, flip=True)
    return _training(_single_maps(), plan, Hyperparameters(batch_size=17, hidden_dropout=0.1))


def sample_layer_training() -> tuple[bytes, bytes]:
    """Returns a job of version 2, with every method of convolution, and its data."""
    layers = Layer(3, 9), Layer(4, 17, halved=True), Layer(5, 8), Layer(6, 17, filter=1, skip=True)
    depthwise = Layer(7, 17, filter=(1, 3), dilation=(1, 2), depthwise=True)
    changes = Plan(shift=1, flip=True, turns=True, brightness=0.2, erase=2, stretch=0.2, mixup=0.5)
    plan = replace(changes, keep="last", anneal=True)
    settings = Hyperparameters(batch_size=17, learning_rate=0.05, label_smoothing=0.1)
    return _training(Chain(_SHAPE, _CLASSES, (*layers, depthwise)).genome(), plan, settings)


def sample_round() -> tuple[bytes, bytes]:
    """Returns a job of one federated round with the paper's LSTM, and its data."""
    return _round("adam", horizon=3)


def sample_corrected_round() -> tuple[bytes, bytes]:
    return _round("adamw", horizon=7)


def _round(inputs: Inputs, horizon: int) -> tuple[bytes, bytes]:
    features = tuple("abcde")
    centres, factors = array("f", [0.5] * len(features)), array("f", [4] * len(features))
    rows = Rows(array("B", _noise(_EXAMPLES * len(features))), _labels())
    data = write_silo(SiloData(Schema(features, centres, factors, tuple("xyz")), rows, rows))
    weights = Stream(0, "sample optimizer").normals(weight_count(inputs), 0.2)
    job = RoundJob(
        data_digest=data_digest(data),
        agreement=agreement_of(read_silo(data)),
        seed=1,
        position=RoundPosition(),
        silo=1,
        hidden=(4,),
        training=MetaTraining(
            episodes=1,
            horizon=horizon,
            unroll=3,
            sampled_coordinates=0,
            meta_rate=0.003,
            batch_size=8,
            initial_deviation=0.3,
            meta_loss="training",
        ),
        optimizer=Optimizer(inputs=inputs, scale=0.1, weights=weights),
    )
    return write_round_job(job), data


def _training(genome: Genome, plan: Plan, settings: Hyperparameters) -> tuple[bytes, bytes]:
    examples = Examples(
        _noise(_EXAMPLES * _SHAPE.channels * _SHAPE.height * _SHAPE.width), _labels()
    )
    scales = (ChannelScale(0.5, 0.25),) * _SHAPE.channels
    data = write_pack(Pack(_SHAPE, _CLASSES, scales, examples, examples))
    job = TrainingJob(
        data_digest=data_digest(data), seed=1, plan=plan, hyperparameters=settings, genome=genome
    )
    return write_job(job), data


def _single_maps() -> Genome:
    """Builds a dense layer and its pooling, then a lone map that grows on one axis."""
    minimal = Genome.minimal(_SHAPE, _CLASSES)
    dense = [Node(100 + number, "hidden", 0.25, 4, 4) for number in range(6)]
    pooled = [Node(200 + number, "hidden", 0.5, 3, 2) for number in range(6)]
    lone = [Node(300, "hidden", 0.75, 2, 5)]
    convolutions = [
        *product(minimal.inputs, dense),
        *product(pooled[:1], lone),
        *product(pooled + lone, minimal.outputs),
    ]
    pairs = enumerate([*convolutions, *zip(dense, pooled, strict=True)])
    return Genome.of(
        (*minimal.nodes, *dense, *pooled, *lone),
        (
            Edge(n, source.id, target.id, pools=n >= len(convolutions))
            for n, (source, target) in pairs
        ),
    )


def _noise(count: int) -> bytes:
    draws = Stream(0, "sample data")
    return bytes(draws.below(256) for _ in range(count))


def _labels() -> array[int]:
    return array("H", [example % _CLASSES for example in range(_EXAMPLES)])
