"""The kernel's schedule without any sharing of work."""

import numpy as np

from exact_core.kernel.schedule import Bundle, Stage


class EdgeByEdge:
    """Straight from the manual's order of sums."""

    def __init__(self, genome):
        self.place = {node.id: place for place, node in enumerate(genome.live_nodes)}
        self.first_output = len(self.place) - len(genome.outputs)
        sizes = list(map(genome.filter_size, genome.live_edges))
        self.edges = sorted(
            (self.place[edge.source], self.place[edge.target], at, size, edge.pools)
            for edge, size, at in zip(
                genome.live_edges, sizes, np.cumsum(sizes) - sizes, strict=True
            )
        )

    @staticmethod
    def bundles(edges, fresh=True):
        return [
            Bundle([near], [far], [int(at)], size, pools, fresh and number == 0)
            for number, (far, near, at, size, pools) in enumerate(edges)
        ]

    def forward(self):
        return [
            Stage(
                range(node, node + 1),
                self.bundles(edge for edge in self.edges if edge[1] == node),
                self.bundles(
                    (e for e in self.edges if e[0] == node and e[1] >= self.first_output), False
                ),
            )
            for node in range(self.first_output)
        ]

    def backward(self):
        turned = [(target, source, *rest) for source, target, *rest in reversed(self.edges)]
        return [
            Stage(range(node, node + 1), self.bundles(e for e in turned if e[1] == node), [])
            for node in reversed(range(self.first_output))
        ]
