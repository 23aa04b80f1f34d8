"""The network of the strategy `layers`, and its usual job."""

import pytest

from exact_core.genome.chain import Chain
from exact_core.genome.genes import Shape
from exact_core.search.budget import Budget
from exact_core.search.layers.sizing import (
    DataSize,
    affordable_width,
    network,
    usual_layout,
    usual_plan,
    width_for_hosts,
)
from exact_core.search.presets import load_settings
from exact_core.search.problem import JobLength
from exact_core.training.cost import memory_bytes
from tests.support.layer_genomes import CHAIN, CONVNET
from tests.support.simulation import strategy_for

FAST = load_settings("fast", {})
CIFAR = DataSize(Shape(3, 32, 32), 10, 45_000)


def usual(data, width):
    settings = load_settings("fast", {"layers": {"width": width}})
    return network(usual_layout(settings, data), settings, data)


def test_a_chain_is_read_back_from_its_genome():
    assert Chain.of(CONVNET) == CHAIN


def test_more_time_buys_a_larger_network():
    def width(minutes, data=CIFAR):
        return affordable_width(FAST, data, 60 * minutes * 96e9, is_timed=True)

    assert list(map(width, [0.1, 10, 60, 9000])) == [16, 32, 64, 96]
    assert width(9000, CIFAR._replace(training_images=300)) == 32


@pytest.mark.parametrize(("job_minutes", "width"), [(1, 32), (20, 48), (40, 64)])
def test_longer_jobs_carry_a_larger_network_to_volunteers(job_minutes, width):
    length = JobLength(60 * job_minutes, 50)
    assert width_for_hosts(FAST, CIFAR, Budget(1500), length, 25e9) == width


@pytest.mark.parametrize("side", [224, 1024])
def test_large_images_in_many_classes_get_a_stem_and_fit_in_memory(side):
    data = DataSize(Shape(3, side, side), 1000, 1_000_000)
    genome = usual(data, affordable_width(FAST, data, 1e18, is_timed=True))
    assert Chain.of(genome).layers[0].stride > 1
    assert memory_bytes(genome, FAST.hyperparameters.batch_size) <= 400 << 20


@pytest.mark.parametrize(("width", "sides"), [(32, [16, 16]), (48, [32, 16])])
def test_only_a_wide_network_keeps_a_layer_at_the_images_full_size(width, sides):
    assert [node.height for node in usual(CIFAR, width).live_hidden[:2]] == sides


def test_the_network_keeps_to_the_users_limits_and_width():
    assert 4500 < strategy_for("fast", {"max_weights": 5000}).first_genome().cost.weights <= 5000
    fixed = strategy_for("fast", {"layers": {"width": 8}})
    assert fixed.sized(Budget(minutes=1e6), is_local=True).layers.width == 8
    assert Chain.of(fixed.first_genome()).layers[0].maps == 8


@pytest.mark.parametrize(
    ("shape", "images", "training", "plan"),
    [
        (Shape(1, 28, 28), 540_000, {}, (1, 100_000, 2)),
        (Shape(3, 64, 16), 3000, {}, (4, 0, 1)),
        (Shape(1, 8, 8), 12, {}, (30, 0, 0)),
        (Shape(1, 28, 28), 9000, {"images_per_epoch": 30_000}, (3, 30_000, 2)),
        (Shape(1, 28, 28), 9000, {"epochs": 77, "shift": 3}, (77, 0, 3)),
    ],
)
def test_auto_values_suit_the_data_and_yield_to_numbers(shape, images, training, plan):
    found = usual_plan(load_settings("fast", {"training": training}), DataSize(shape, 2, images))
    assert (found.epochs, found.images_per_epoch, found.shift) == plan
