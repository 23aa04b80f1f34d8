"""How the kernel cuts a layer network's work into tasks, and the memory that they need.

Only `uses_winograd` and `part_images` decide bits, and they see nothing but shapes. The rest is
free to follow the caches, the vector width and the number of threads. Sizes count floats.
An OpenCL device follows the same plan, with a width of 1.
"""

from collections.abc import Iterable
from enum import IntEnum
from math import gcd
from typing import NamedTuple

from exact_core.kernel.layer_spec import (
    FILTERING,
    GLOBAL,
    Architecture,
    Edge,
    Layer,
    Norm,
    Operation,
)

# As in c/paths.h, c/layers.h and c/layers/transforms.h.
_LANES, BLOCK_PIXELS, _JOINED_MAPS = 16, 256, 8
_WINOGRAD_CELL, _WINOGRAD_POINTS = 4, 36
MAP_VECTORS = 6  # a layer's arrays with one number for each map

LARGEST_BATCH = 1 << 16

_WINOGRAD_MAPS = 8
_PART_CELLS, _MOST_PARTS, _PARTIAL_WEIGHTS = 128, 32, 1 << 22

_BLOCK_ROWS = 72
_POOL_RUN_VALUES, _GROUP_VALUES = 1 << 14, 1 << 16
_MOST_TOTALS = 1 << 20
_AMPLE_TASKS = 4  # for each thread; with so many it matters little if they do not come out even


class Method(IntEnum):
    DIRECT = 0
    WINOGRAD = 1
    MAX = 2
    MEAN = 3
    DEPTHWISE = 4


class EdgePlan(NamedTuple):
    """An edge's geometry, in the terms of direct.h and padded_buffer.h in c/layers."""

    method: Method
    halved: bool
    first_in: bool  # the first to write its target's sums
    first_out: bool  # the first to write its source's gradients
    window_height: int
    window_width: int
    stride_down: int
    stride_across: int
    padding_down: int
    padding_across: int
    dilation_down: int
    dilation_across: int
    padded_height: int
    padded_width: int
    run_images: int  # in a forward task
    cell_rows: int
    cell_columns: int
    cell_height: int = 1
    cell_width: int = 1
    block_cells: int = 0
    group_images: int = 1  # in the padded buffers at once
    part_images: int = 0  # in a backward task, and so in one partial sum of the filters' gradient
    slice_maps: int = 0  # of the source, in a backward task
    source_row: int = 0  # the strides in the two blocks
    source_point: int = 0
    target_row: int = 0
    target_point: int = 0


class Workspace(NamedTuple):
    """The sizes of one thread's own buffers."""

    padded_values: int = 0
    padded_gradients: int = 0
    source_block: int = 0
    target_block: int = 0
    totals: int = 0
    offsets: int = 0


class FilterMatrix(NamedTuple):
    start: int
    rows: int
    columns: int


def uses_winograd(edge: Edge, source: Layer, target: Layer) -> bool:
    """Returns whether an edge is computed by Winograd's method.

    With few maps the transforms cost more than they save, and a tiny map wastes its cell.
    """
    return (
        edge.operation == Operation.CONVOLUTION
        and all((axis.taps, axis.stride, axis.dilation) == (3, 1, 1) for axis in edge.window.axes)
        and min(source.maps, target.maps) >= _WINOGRAD_MAPS
        and min(target.height, target.width) * (2 if edge.halved else 1) >= 3
    )


def part_images(cells: int, weights: int, batch_size: int) -> int:
    """Returns the images in one part of a batch.

    It is a power of two that gives each part enough cells, and keeps the partial sums small.
    """
    most_parts = min(max(_PARTIAL_WEIGHTS // weights, 1), _MOST_PARTS)
    images = max(pieces(_PART_CELLS, cells), pieces(batch_size, most_parts))
    return 1 << (images - 1).bit_length()


class Plan:
    """A network's tasks and buffer sizes, for a code path whose vectors hold `width` floats."""

    def __init__(
        self, architecture: Architecture, batch_size: int, threads: int, width: int
    ) -> None:
        if not 1 <= batch_size <= LARGEST_BATCH:
            raise ValueError(f"the batch size must be from 1 to {LARGEST_BATCH:,}")
        self._architecture = architecture
        self._batch_size, self._threads, self._width = batch_size, threads, width
        layers, edges = architecture.layers, architecture.edges

        # The forward pass takes the edges in this order, and the backward pass in reverse.
        self.order = sorted(range(len(edges)), key=lambda place: edges[place].target)
        self._first_in = {edges[place].target: place for place in reversed(self.order)}
        self._first_out = {edges[place].source: place for place in self.order}
        self.edges = [self._edge_plan(place) for place in range(len(edges))]
        self.muon_matrices = self._muon_matrices()

        self.pitches = [self._padded(layer.maps) for layer in layers]
        self.sums = [0] + [batch_size * self._padded(it.maps) * it.pixels for it in layers[1:]]
        self.winners = [self.sums[edge.target] * edge.halved for edge in edges]
        self.gradient_buffers, self.gradient_buffer_of = self._share_gradient_buffers()
        self.packed = max(map(self._packed_size, edges, self.edges))
        self.partials = max(
            *map(self._edge_partials, edges, self.edges), *map(self._layer_partials, layers[1:])
        )
        self.workspace = _largest(
            [*map(self._edge_workspace, edges, self.edges), *map(_muon_needs, self.muon_matrices)]
        )

    @property
    def arena(self) -> int:
        """The floats in the one block that holds all the buffers, each on whole cache lines."""
        sizes = [MAP_VECTORS * pitch for pitch in self.pitches]
        sizes += self.sums + self.winners + self.gradient_buffers + [self.packed, self.partials]
        sizes += self._threads * self.workspace
        return sum(pieces(size, _LANES) * _LANES for size in sizes)

    @property
    def floats(self) -> int:
        """The floats in the arena and in the parameters, gradients, statistics and logits."""
        net = self._architecture
        logits = self._batch_size * net.layers[-1].maps
        return self.arena + 2 * net.parameter_count + net.statistic_count + logits

    def _padded(self, maps: int) -> int:
        return pieces(maps, self._width) * self._width

    def _ends(self, edge: Edge) -> tuple[Layer, Layer]:
        return self._architecture.layers[edge.source], self._architecture.layers[edge.target]

    def _fan_in(self, edge: Edge) -> int:
        """Counts the weights behind one of the target's maps."""
        return self._architecture.filter_size(edge) // self._architecture.layers[edge.target].maps

    def _edge_plan(self, place: int) -> EdgePlan:
        edge = self._architecture.edges[place]
        source, target = self._ends(edge)
        is_global, (down, across) = edge.operation in GLOBAL, edge.window.axes
        takes_max = edge.operation in (Operation.GLOBAL_MAX, Operation.MAX_POOL)
        plan = EdgePlan(
            method=Method.MAX if takes_max else Method.MEAN,
            halved=edge.halved,
            first_in=self._first_in[edge.target] == place,
            first_out=self._first_out[edge.source] == place,
            window_height=source.height if is_global else down.taps,
            window_width=source.width if is_global else across.taps,
            stride_down=down.stride,
            stride_across=across.stride,
            padding_down=down.padding,
            padding_across=across.padding,
            dilation_down=down.dilation,
            dilation_across=across.dilation,
            padded_height=source.height + 2 * down.padding,
            padded_width=source.width + 2 * across.padding,
            run_images=pieces(_POOL_RUN_VALUES, source.maps * source.pixels),
            cell_rows=target.height,
            cell_columns=target.width,
        )
        if edge.operation == Operation.DEPTHWISE:
            net = self._architecture
            part = part_images(net.positions(edge), net.filter_size(edge), self._batch_size)
            return plan._replace(method=Method.DEPTHWISE, part_images=part)
        return self._as_convolution(edge, plan) if edge.operation == Operation.CONVOLUTION else plan

    def _as_convolution(self, edge: Edge, plan: EdgePlan) -> EdgePlan:
        source, target = self._ends(edge)
        pooled, taps = edge.window.pooled(source.height, source.width), edge.window.taps
        winograd = uses_winograd(edge, source, target)
        height, width = (_WINOGRAD_CELL, _WINOGRAD_CELL) if winograd else pooled
        rows = pieces(target.height * pooled[0], height)
        columns = pieces(target.width * pooled[1], width)
        part = part_images(rows * columns, taps * source.maps * target.maps, self._batch_size)
        if winograd:
            block = _BLOCK_ROWS
            source_row, target_row = _skewed(source.maps), _skewed(target.maps)
            plan = plan._replace(
                method=Method.WINOGRAD,
                padded_height=max(plan.padded_height, rows * height + 2),
                padded_width=max(plan.padded_width, columns * width + 2),
                source_point=_skewed(block * source_row),
                target_point=_skewed(block * target_row),
            )
        else:
            block = _BLOCK_ROWS // (height * width)
            source_row, target_row = (
                _skewed(taps * self._padded(source.maps)),
                self._padded(target.maps),
            )
            # A strided window can leave most of a large image unread.
            fitting = _GROUP_VALUES // (plan.padded_height * plan.padded_width * source.maps)
            group = min(2 * block // (rows * columns), fitting, self._batch_size)
            plan = plan._replace(method=Method.DIRECT, group_images=max(group, 1))
        totals_per_map = (_WINOGRAD_POINTS if winograd else taps) * target.maps
        return plan._replace(
            cell_height=height,
            cell_width=width,
            cell_rows=rows,
            cell_columns=columns,
            block_cells=block,
            run_images=self._run_images(rows * columns, block),
            part_images=part,
            slice_maps=self._slice_maps(source.maps, totals_per_map, part),
            source_row=source_row,
            target_row=target_row,
        )

    def _run_images(self, cells: int, block: int) -> int:
        """Returns the images in one run: up to a block's worth, and even among the threads."""
        rounds = pieces(self._batch_size, max(block // cells, 1) * self._threads)
        return pieces(self._batch_size, rounds * self._threads)

    def _slice_maps(self, maps: int, totals_per_map: int, part: int) -> int:
        """Returns the source maps in one slice of the backward pass.

        Each slice reads the target's gradient again, so there are no more than needed.
        """
        parts, threads = pieces(self._batch_size, part), self._threads
        for_threads = min(threads // gcd(parts, threads), pieces(_AMPLE_TASKS * threads, parts))
        slices = max(for_threads, pieces(maps * totals_per_map, _MOST_TOTALS))
        return min(maps, pieces(maps, slices * _LANES) * _LANES)

    def _muon_matrices(self) -> list[FilterMatrix]:
        """Lists Muon's matrices, the largest first so that the threads finish together."""
        net = self._architecture
        matrices = [
            FilterMatrix(at.start, net.layers[edge.target].maps, self._fan_in(edge))
            for edge, at in zip(net.edges, net.filter_slices, strict=True)
            if edge.operation in FILTERING and edge.target < len(net.layers) - 1
            if not edge.frozen
        ]
        return sorted(matrices, key=lambda matrix: -matrix.rows * matrix.columns)

    def _share_gradient_buffers(self) -> tuple[list[int], dict[int, int]]:
        """Returns the sizes of the gradient buffers, and which one each layer uses.

        A layer needs one only from the backward pass's first edge to it until its own turn.
        """
        last = len(self.sums) - 1
        sizes, buffer_of, idle = [self.sums[last]], {last: 0}, list[int]()
        for place in reversed(self.order):
            edge, plan = self._architecture.edges[place], self.edges[place]
            if plan.first_out and edge.source > 0:
                if not idle:
                    idle.append(len(sizes))
                    sizes.append(0)
                buffer_of[edge.source] = chosen = idle.pop()
                sizes[chosen] = max(sizes[chosen], self.sums[edge.source])
            if plan.first_in:
                idle.append(buffer_of[edge.target])
        return sizes, buffer_of

    def _packed_size(self, edge: Edge, plan: EdgePlan) -> int:
        if edge.operation not in FILTERING:
            return 0
        source, target = self._ends(edge)
        if edge.operation == Operation.DEPTHWISE:
            return _LANES * planes(plan) * pieces(target.maps, _LANES)
        return (
            _LANES
            * planes(plan)
            * max(
                pieces(across.maps, _LANES) * (inner.maps | 1)
                for across, inner in ((source, target), (target, source))
            )
        )

    def _edge_partials(self, edge: Edge, plan: EdgePlan) -> int:
        if edge.operation not in FILTERING:
            return 0
        _, target = self._ends(edge)
        parts = pieces(self._batch_size, plan.part_images)
        return parts * self._fan_in(edge) * self._padded(target.maps)

    def _layer_partials(self, layer: Layer) -> int:
        blocks = pieces(self._batch_size * layer.pixels, BLOCK_PIXELS)
        return 0 if layer.norm == Norm.NONE else 2 * blocks * self._padded(layer.maps)

    def _edge_workspace(self, edge: Edge, plan: EdgePlan) -> Workspace:
        source, target = self._ends(edge)
        padded_values = plan.padded_height * plan.padded_width * self._padded(source.maps)
        padded_values = plan.group_images * padded_values + _LANES  # Filling may spill over.
        padded = Workspace(padded_values, padded_gradients=padded_values if edge.source > 0 else 0)
        if edge.operation == Operation.DEPTHWISE:
            return padded._replace(totals=planes(plan) * self._padded(target.maps))
        if edge.operation != Operation.CONVOLUTION:
            return padded
        if plan.method == Method.WINOGRAD:
            blocks = _WINOGRAD_POINTS * plan.source_point, _WINOGRAD_POINTS * plan.target_point
        else:
            rows = plan.block_cells * plan.cell_height * plan.cell_width
            blocks = rows * plan.source_row, rows * plan.target_row
            offsets = plan.group_images * self._architecture.positions(edge) + self._fan_in(edge)
            padded = padded._replace(offsets=2 * offsets)
        totalled_maps = max(plan.slice_maps, min(source.maps, _JOINED_MAPS))
        return padded._replace(
            source_block=blocks[0],
            target_block=blocks[1],
            totals=planes(plan) * _skewed(totalled_maps * self._padded(target.maps)),
        )


def planes(plan: EdgePlan) -> int:
    """Counts the numbers that one filter has in the matrix products."""
    taps = plan.window_height * plan.window_width
    return _WINOGRAD_POINTS if plan.method == Method.WINOGRAD else taps


def _muon_needs(matrix: FilterMatrix) -> Workspace:
    side, height = sorted((matrix.rows, matrix.columns))
    tall = height * _skewed(side)
    return Workspace(source_block=tall, target_block=tall, totals=4 * side * _skewed(side))


def _largest(needs: Iterable[Workspace]) -> Workspace:
    return Workspace(*map(max, zip(*needs, strict=True)))


def pieces(count: int, size: int) -> int:
    return -(-count // size)


def _skewed(count: int) -> int:
    """Rounds a count up to an odd number of vectors, as `skewed` in c/layers/arrays.h does."""
    return (pieces(count, _LANES) | 1) * _LANES
