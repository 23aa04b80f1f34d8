import json

import pytest

from exact_core.errors import ExactError
from exact_core.formats.topology import load_network, read_topology, write_topology
from tests.support.networks import every_edge_genome, with_poolings


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("small", (19, 40, 11_997, 268_059)),
        ("medium", (65, 200, 34_843, 1_651_159)),
        ("paper", (178, 616, 73_871, 4_076_789)),
        ("layered", (101, 1502, 35_030, 2_612_480)),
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
