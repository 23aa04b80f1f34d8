"""The parts of a genome. A node is a layer of feature maps, and an edge joins two layers.

The defaults are the paper's: a node is a single map, and an edge is fitted to its two maps.
Stores hold genes as arrays, so a new field goes last and has a default.
"""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from exact_core.genome.window import Sides, Window

Id = Annotated[int, Meta(ge=0, lt=1 << 62)]
NodeKind = Literal["input", "hidden", "output"]
NormKind = Literal["batch", "bias", "none"]
Activation = Literal["capped", "relu", "none"]
Operation = Literal[
    "fitted",
    "convolution",
    "depthwise",
    "max_pool",
    "mean_pool",
    "global_max",
    "global_mean",
    "identity",
]


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def is_signal(self) -> bool:
        return 1 in (self.height, self.width)


class Node(Struct, frozen=True, array_like=True, omit_defaults=True, forbid_unknown_fields=True):
    """`maps` feature maps of one size, each the sum of what the node's edges bring.

    Only a hidden node applies its `norm` and `activation`. `capped` is the paper's leaky ReLU.
    A `frozen` batch norm learns nothing, and keeps its statistics.
    """

    id: Id
    kind: NodeKind
    depth: float
    height: int
    width: int
    maps: int = 1
    norm: NormKind = "batch"
    activation: Activation = "capped"
    frozen: bool = False

    @property
    def pixels(self) -> int:
        """Of one map."""
        return self.height * self.width

    @property
    def shape(self) -> Shape:
        return Shape(self.maps, self.height, self.width)


class Edge(Struct, frozen=True, array_like=True, omit_defaults=True, forbid_unknown_fields=True):
    """An operation from all maps of one node to all maps of another.

    A `fitted` edge is the paper's: a convolution, or a pooling if it `pools`, whose size follows
    from its two maps. For the others, `filter` is the side of the filter or the pool's window.
    A `depthwise` convolution has one filter for each map. A `halved` convolution is followed by a
    max pool. A `frozen` one is not trained, and a job finds its filters in the pack.
    """

    id: Id
    source: Id
    target: Id
    enabled: bool = True
    pools: bool = False
    operation: Operation = "fitted"
    filter: Sides = 1
    stride: Sides = 1
    padding: Sides = 0
    halved: bool = False
    frozen: bool = False
    dilation: Sides = 1

    @property
    def window(self) -> Window:
        return Window.of(self.filter, self.stride, self.padding, self.dilation, self.halved)

    @property
    def convolves(self) -> bool:
        return self.operation in ("convolution", "depthwise")

    @property
    def is_global(self) -> bool:
        return self.operation in ("global_max", "global_mean")

    def output_size(self, source: Node) -> tuple[int, int]:
        """Returns the height and width that an edge which is not fitted makes of its source."""
        return (1, 1) if self.is_global else self.window.output_size(source.height, source.width)
