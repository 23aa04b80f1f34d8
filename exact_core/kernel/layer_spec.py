"""What the kernel is told about a layer network, and how it lays out the network's numbers.

docs/arithmetic-2.md defines every operation named here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, pairwise
from math import isfinite, prod

from exact_core.genome.objective import Objective
from exact_core.genome.window import POINT, Direction, Sides, Window, along

# Far beyond what a CPU can train, and far below where an index would overflow.
MOST_MAPS = 1 << 16
LONGEST_SIDE = 1 << 12
WIDEST_WINDOW = 32
MOST_VALUES = 1 << 28  # in one image of a layer, and in a network's parameters
MOST_NEWTON_STEPS = 5
_UNSTRETCHED = 256  # As in c/layers.h.


class Norm(StrEnum):
    """What a layer does to the sum of its edges, map by map."""

    BATCH = "batch"
    BIAS = "bias"
    NONE = "none"


class Operation(StrEnum):
    CONVOLUTION = "convolution"
    DEPTHWISE = "depthwise"
    MAX_POOL = "max_pool"
    MEAN_POOL = "mean_pool"
    GLOBAL_MAX = "global_max"
    GLOBAL_MEAN = "global_mean"
    IDENTITY = "identity"


FILTERING = (Operation.CONVOLUTION, Operation.DEPTHWISE)
GLOBAL = (Operation.GLOBAL_MAX, Operation.GLOBAL_MEAN)
_WINDOWED = (*FILTERING, Operation.MAX_POOL, Operation.MEAN_POOL)
_PARAMETERS_PER_MAP = {Norm.BATCH: 2, Norm.BIAS: 1, Norm.NONE: 0}


@dataclass(frozen=True)
class Layer:
    """The sum of its edges, then `norm`, then ReLU if `relu`. The input layer does neither."""

    maps: int
    height: int
    width: int
    norm: Norm = Norm.BATCH
    relu: bool = True
    frozen: bool = False  # Its norm learns nothing, and keeps its statistics.

    @property
    def pixels(self) -> int:
        return self.height * self.width


@dataclass(frozen=True)
class Edge:
    """An operation from one layer to a later one, which are given by their places.

    Only a convolution may change the number of maps. A depthwise one has a filter for each map.
    Padding is zeros, which a mean pool counts and a max pool ignores. The max pool of a `halved`
    convolution is fused with it, and costs almost nothing. Updates leave the filters of a `frozen`
    one into a hidden layer alone.
    """

    source: int
    target: int
    operation: Operation = Operation.CONVOLUTION
    side: Sides = 1
    stride: Sides = 1
    padding: Sides = 0
    halved: bool = False
    frozen: bool = False
    dilation: Sides = 1

    @property
    def window(self) -> Window:
        return Window.of(self.side, self.stride, self.padding, self.dilation, self.halved)

    def output_size(self, source: Layer) -> tuple[int, int]:
        if self.operation in GLOBAL:
            return 1, 1
        return self.window.output_size(source.height, source.width)


@dataclass(frozen=True)
class Architecture:
    """A checked network: anything that the kernel cannot compute raises ValueError here.

    The first layer is the image, and the last holds one 1x1 map for each class, usually with
    `Norm.BIAS` and never with ReLU. Every other layer has edges both in and out. A layer adds its
    edges in the order of `edges`.

    The parameters are each convolution's filters as [out][in][y][x], in the order of `edges`, and
    then layer by layer: all scales and all shifts for batch norm, or all biases. The statistics
    are, for each layer with batch norm, all means and then all variances.
    """

    layers: tuple[Layer, ...]
    edges: tuple[Edge, ...]

    def __post_init__(self) -> None:
        for fault in self._faults():
            raise ValueError(fault)

    @cached_property
    def filter_slices(self) -> tuple[slice, ...]:
        """Where each edge is in the parameters; empty unless it is a convolution."""
        return _end_to_end([self.filter_size(edge) for edge in self.edges])

    @cached_property
    def norm_slices(self) -> tuple[slice, ...]:
        """Where each layer is in the parameters."""
        sizes = [layer.maps * _PARAMETERS_PER_MAP[layer.norm] for layer in self.layers[1:]]
        return _end_to_end([0, *sizes], start=self.filter_slices[-1].stop)

    @cached_property
    def statistic_slices(self) -> tuple[slice, ...]:
        """Where each layer is in the statistics."""
        sizes = [2 * layer.maps * (layer.norm == Norm.BATCH) for layer in self.layers[1:]]
        return _end_to_end([0, *sizes])

    @property
    def parameter_count(self) -> int:
        return int(self.norm_slices[-1].stop)

    @property
    def statistic_count(self) -> int:
        return int(self.statistic_slices[-1].stop)

    @property
    def multiply_adds(self) -> int:
        """Counts one image's forward pass by the direct method. Training takes three times that."""
        return sum(self.filter_size(edge) * self.positions(edge) for edge in self.edges)

    def check_ends(self, scales: Sequence[tuple[float, float]], objective: Objective) -> None:
        if len(scales) != self.layers[0].maps or not all(it[1] > 0 for it in scales):
            raise ValueError("each channel needs a mean and a positive deviation")
        if objective.task != "classes" and len(objective.scales) != self.layers[-1].maps:
            raise ValueError("each output needs a mean and a deviation")

    def positions(self, edge: Edge) -> int:
        source = self.layers[edge.source]
        pooled = edge.window.pooled(source.height, source.width)
        return self.layers[edge.target].pixels * prod(pooled)

    def filter_size(self, edge: Edge) -> int:
        if edge.operation not in FILTERING:
            return 0
        ins = 1 if edge.operation == Operation.DEPTHWISE else self.layers[edge.source].maps
        return self.layers[edge.target].maps * ins * edge.window.taps

    def _faults(self) -> Iterator[str]:
        """Yields the network's faults. Each check relies on those before, so use only the first."""
        count = len(self.layers)
        if count < 2:
            yield "a network needs an input layer and an output layer"
        for place, layer in enumerate(self.layers):
            yield from (f"layer {place} {fault}" for fault in _layer_faults(layer))
        if self.layers[-1].pixels != 1 or self.layers[-1].relu:
            yield "the last layer must be 1x1, and without ReLU"
        for place, edge in enumerate(self.edges):
            yield from (f"edge {place} {fault}" for fault in _edge_faults(edge, self.layers))
        for place in sorted(set(range(1, count)) - {edge.target for edge in self.edges}):
            yield f"no edge leads to layer {place}"
        for place in sorted(set(range(count - 1)) - {edge.source for edge in self.edges}):
            yield f"no edge leaves layer {place}"
        if self.parameter_count > MOST_VALUES:
            yield f"a network may have at most {MOST_VALUES:,} parameters"


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """What may happen to each training image. The defaults leave it alone."""

    shift: int = 0  # up to so many pixels each way, reflecting at the border
    flip: bool = False  # left to right
    turns: bool = False  # by quarters; by halves if the image is not square
    brightness: float = 0.0  # the bytes are multiplied by 1 plus or minus up to this
    erase: int = 0  # Cutout (DeVries and Taylor, 2017): the side of a square of the mean colour

    shift_axis: Direction = "both"
    stretch: float = 0.0  # about the centre, by 1 plus or minus up to this
    stretch_axis: Direction = "both"
    contrast: float = 0.0  # as brightness, but for the distances from the mean colour
    mixup: float = 0.0  # Zhang et al. (2018): up to this share is the batch's next image

    def __post_init__(self) -> None:
        if not (0 <= self.shift <= LONGEST_SIDE and 0 <= self.erase <= LONGEST_SIDE):
            raise ValueError(f"shift and erase must be from 0 to {LONGEST_SIDE} pixels")
        if not all(
            0 <= it <= 1 for it in (self.brightness, self.stretch, self.contrast, self.mixup)
        ):
            raise ValueError("brightness, stretch, contrast and mixup must be from 0 to 1")

    def limits(self) -> dict[str, object]:
        """Returns the fields of `augmentation_limits` in layer_ends.pxd."""
        shift_down, shift_right = along(self.shift_axis, self.shift)
        stretch_down, stretch_right = along(self.stretch_axis, int(self.stretch * _UNSTRETCHED))
        return vars(self) | {
            "shift_down": shift_down,
            "shift_right": shift_right,
            "stretch_down": stretch_down,
            "stretch_right": stretch_right,
        }


@dataclass(frozen=True, kw_only=True)
class Step:
    """One update: Muon for filters into hidden layers, and Nesterov momentum for the rest.

    Filters shrink by the factor `1 - rate * decay` of their own rule; scales, shifts and biases
    never decay. With `renormalise`, Muon's filters are instead rescaled before each step, so that
    an edge's squared weights add up to its number of output maps.
    """

    muon_rate: float
    rate: float
    muon_momentum: float = 0.8
    momentum: float = 0.9
    muon_decay: float = 0.0
    decay: float = 0.0
    newton_steps: int = 3
    renormalise: bool = False

    def __post_init__(self) -> None:
        if not all(map(isfinite, vars(self).values())):
            raise ValueError("a step's settings must be finite")
        if not 1 <= self.newton_steps <= MOST_NEWTON_STEPS:
            raise ValueError(f"Muon takes 1 to {MOST_NEWTON_STEPS} Newton-Schulz steps")


def _end_to_end(sizes: Sequence[int], start: int = 0) -> tuple[slice, ...]:
    return tuple(slice(*ends) for ends in pairwise(accumulate(sizes, initial=start)))


def _are_whole(*numbers: object) -> bool:
    """Returns whether all are Python integers.

    NumPy's integers do not count, since the sizes worked out from them could wrap around.
    """
    return all(isinstance(number, int) for number in numbers)


def _layer_faults(layer: Layer) -> Iterator[str]:
    if not _are_whole(layer.maps, layer.height, layer.width):
        yield "must have whole numbers for its shape"
    if not 1 <= layer.maps <= MOST_MAPS:
        yield f"must have 1 to {MOST_MAPS:,} maps"
    if not (1 <= layer.height <= LONGEST_SIDE and 1 <= layer.width <= LONGEST_SIDE):
        yield f"must have sides of 1 to {LONGEST_SIDE:,} pixels"
    if layer.maps * layer.pixels > MOST_VALUES:
        yield f"has more than {MOST_VALUES:,} values"
    if layer.norm not in tuple(Norm):
        yield f"has the unknown norm {layer.norm!r}"


def _edge_faults(edge: Edge, layers: Sequence[Layer]) -> Iterator[str]:
    window = edge.window
    if not _are_whole(edge.source, edge.target, *window.down, *window.across, edge.halved):
        yield "must have whole numbers for its ends and its window"
    if not 0 <= edge.source < edge.target < len(layers):
        yield "must lead from a layer to a later one"
    if edge.operation not in tuple(Operation):
        yield f"has the unknown operation {edge.operation!r}"
    if fault := window.fault(WIDEST_WINDOW):
        yield fault
    if edge.operation not in _WINDOWED and window.axes != POINT.axes:
        yield "has no window, and so takes no side or stride"
    if edge.operation not in FILTERING and edge.dilation != 1:
        yield "has no filter, and so takes no dilation"
    source, target = layers[edge.source], layers[edge.target]
    if edge.operation != Operation.CONVOLUTION and (edge.halved or source.maps != target.maps):
        yield "is no convolution, and so can neither be halved nor change the number of maps"
    height, width = edge.output_size(source)
    if (height, width) != (target.height, target.width):
        yield f"gives {height}x{width} pixels, but its target has {target.height}x{target.width}"
