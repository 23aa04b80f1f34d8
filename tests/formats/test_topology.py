import json

import pytest

from exact_core.errors import ExactError
from exact_core.formats.topology import load_network, read_topology, write_topology
from exact_core.genome.genes import Shape
from exact_core.genome.layout import convnet
from exact_core.training.architecture import architecture_of
from tests.support.golden_jobs import LAYER_JOBS
from tests.support.layer_genomes import CONVNET, every_operation_genome
from tests.support.networks import every_edge_genome, with_poolings


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("small", (19, 40, 11_997, 268_059)),
        ("medium", (65, 200, 34_843, 1_651_159)),
        ("paper", (178, 616, 73_871, 4_076_789)),
        ("layered", (101, 1502, 35_030, 2_612_480)),
        ("convnet", (9, 8, 379_424, 16_825_088)),
    ],
)
def test_the_built_in_topologies_have_their_known_sizes(name, size):
    cost = load_network(name)[0].cost
    assert (cost.nodes, cost.edges, cost.weights, cost.macs) == size


def test_a_topology_keeps_its_poolings():
    genome = with_poolings(every_edge_genome(), 0)
    read = read_topology(write_topology(genome))
    assert (read.cost, len(read.poolings)) == (genome.cost, len(genome.poolings))


def test_a_topology_survives_a_windows_editor():
    written = write_topology(every_edge_genome())
    saved = b"\xef\xbb\xbf" + written.replace(b"\n", b"\r\n")
    assert write_topology(read_topology(saved)) == written


@pytest.mark.parametrize(
    ("part", "place", "change", "message"),
    [
        ("nodes", 2, {"height": 0}, "node 100: sides"),
        ("nodes", 2, {"depth": 1}, "hidden nodes lie between"),
        ("nodes", 2, {"id": 0}, "same id"),
        ("nodes", 2, {"hieght": 3}, "unknown field `hieght`"),
        ("nodes", -1, {"width": 2}, "must be 1x1"),
        ("nodes", 2, {"maps": 8}, "every edge needs an operation"),
        ("edges", 0, {"stride": 2}, "needs an operation"),
        ("edges", 0, {"target": 999}, "does not exist"),
        ("edges", 0, {"source": 2, "target": 0}, "greater depth"),
        ("edges", 0, {"target": 3}, "there twice"),
    ],
)
def test_a_wrong_topology_is_refused_with_its_cause(part, place, change, message):
    topology = json.loads(write_topology(every_edge_genome()))
    topology[part][place] |= change
    with pytest.raises(ExactError, match=message):
        read_topology(json.dumps(topology).encode())


@pytest.mark.parametrize("genome", [every_operation_genome(), LAYER_JOBS["bred"].genome])
def test_a_topology_keeps_its_layers(genome):
    assert architecture_of(read_topology(write_topology(genome))) == architecture_of(genome)


@pytest.mark.parametrize(
    ("part", "place", "change", "message"),
    [
        ("nodes", 1, {"maps": 0}, "1 to 4,096 maps"),
        ("nodes", 1, {"activation": "capped"}, "relu or none"),
        ("nodes", 1, {"height": 4}, "gives 3x4 pixels, not 4x4"),
        ("nodes", 2, {"maps": 4096, "height": 1024, "width": 1024}, "values in node 4"),
        ("nodes", -1, {"activation": "relu"}, "only a hidden node"),
        ("nodes", -2, {"maps": 5}, "keeps the number of maps"),
        ("edges", 0, {"operation": "fitted"}, "needs an operation"),
        ("edges", 0, {"stride": 0}, "a stride and a dilation of 1 to 32"),
        ("edges", 0, {"padding": 1}, "less than its filter"),
        ("edges", 1, {"filter": 2}, "takes no filter or stride"),
        ("edges", 1, {"halved": True}, "is no convolution"),
    ],
)
def test_wrong_layers_are_refused_with_their_cause(part, place, change, message):
    topology = json.loads(write_topology(CONVNET))
    topology[part][place] |= change
    with pytest.raises(ExactError, match=message):
        read_topology(json.dumps(topology).encode())


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize(
    "sides", [(1, 1), (2, 3), (1, 784), (500, 3), (8, 8), (28, 28), (57, 65), (1024, 1024)], ids=str
)
def test_a_convnet_fits_any_image_and_costs_what_the_kernel_counts(sides, residual):
    genome = convnet(Shape(3, *sides), 100, 16, residual=residual).genome()
    genome.check()
    assert genome.cost.macs == architecture_of(genome).multiply_adds < 100_000_000
