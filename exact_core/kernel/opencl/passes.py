"""The launches that take a batch of so many images through a network's layers and edges."""

from collections.abc import Iterator
from typing import NamedTuple

from exact_core.kernel.layer_plan import BLOCK_PIXELS, EdgePlan, Method, pieces, planes
from exact_core.kernel.layer_spec import Architecture, Norm
from exact_core.kernel.opencl.driver import Buffer, Launch
from exact_core.kernel.opencl.kernels import Kernels
from exact_core.kernel.opencl.memory import EdgeMemory, Memory, rows_of
from exact_core.kernel.opencl.tables import Product

_POOLS = Method.MAX, Method.MEAN


class Passes(NamedTuple):
    kernels: Kernels
    net: Architecture
    memory: Memory
    images: int

    def forward(self, training: bool) -> Iterator[Launch]:
        for place, layer in enumerate(self.memory.layers[1:], 1):
            for edge in self.memory.edges:
                if edge.target is layer:
                    yield from self._feed(edge)
            yield from self._normalise(place, training)

    def backward(self) -> Iterator[Launch]:
        for place in range(len(self.memory.layers) - 1, 0, -1):
            yield from self._norm_backward(place)
            for edge in reversed(self.memory.edges):
                if edge.target is self.memory.layers[place]:
                    yield from self._edge_backward(edge)

    def _normalise(self, place: int, training: bool) -> Iterator[Launch]:
        each, memory, layer = self.kernels.each, self.memory, self.net.layers[place]
        shape, sums, norm, _ = memory.layers[place]
        learned = memory.parameters.buffer, memory.statistics.buffer, norm
        if training and layer.norm == Norm.BATCH and not layer.frozen:
            pixels, moments = self.images * layer.pixels, (sums, memory.partials)
            blocks = pieces(pixels, BLOCK_PIXELS)
            yield each("sum_moments", blocks * layer.maps, shape, pixels, *moments)
            yield each(
                "adopt_moments", layer.maps, shape, pixels, memory.settings, *moments, *learned
            )
        elif layer.norm != Norm.NONE:
            yield each("adopt_parameters", layer.maps, shape, *learned)

    def _norm_backward(self, place: int) -> Iterator[Launch]:
        each, memory, layer = self.kernels.each, self.memory, self.net.layers[place]
        if layer.norm == Norm.NONE or layer.frozen:
            return
        shape, sums, norm, gradients = memory.layers[place]
        pixels, partials = self.images * layer.pixels, memory.partials
        count = pieces(pixels, BLOCK_PIXELS) * layer.maps
        yield each("sum_gradients", count, shape, pixels, sums, gradients, norm, partials)
        yield each(
            "join_gradients", layer.maps, shape, pixels, partials, norm, memory.gradients.buffer
        )

    def _feed(self, edge: EdgeMemory) -> Iterator[Launch]:
        each, outputs = self.kernels.each, self.memory.outputs
        plan, source, target = edge.plan, edge.source, edge.target
        values = plan, source.shape, source.sums, source.norm
        if plan.method in _POOLS:
            yield each("pool", self.images * target.values, *values, target.sums, edge.winners)
            return
        method = self._method(edge)
        filters = plan, edge.ins, method.outs, edge.start, self.memory.parameters.buffer
        yield each(method.pack, method.terms * method.outs, *filters, edge.packed)
        if plan.method == Method.DEPTHWISE:
            yield each("convolve_depthwise", method.delivered, *values, edge.packed, target.sums)
            return
        yield each(method.gather, method.rows * edge.ins, *values, edge.gathered)
        yield self.kernels.multiply(method.filtering(), edge.gathered, edge.packed, outputs)
        yield each(
            method.deliver, method.delivered, plan, target.shape, outputs, target.sums, edge.winners
        )

    def _edge_backward(self, edge: EdgeMemory) -> Iterator[Launch]:
        plan, target, method = edge.plan, edge.target, self._method(edge)
        has_filters, from_hidden = (
            plan.method not in _POOLS,
            edge.source is not self.memory.layers[0],
        )
        if has_filters or from_hidden:
            read = plan, target.shape, target.sums, target.gradients, target.norm, edge.winners
            yield self.kernels.each(method.collect, method.delivered, *read, self.memory.outputs)
        if has_filters:
            yield from self._filter_gradients(edge, method)
        if from_hidden:
            yield from self._source_gradients(edge, method)

    def _filter_gradients(self, edge: EdgeMemory, method: "_Method") -> Iterator[Launch]:
        each, plan, source = self.kernels.each, edge.plan, edge.source
        outputs, partials = self.memory.outputs, self.memory.partials
        parts, count = pieces(self.images, plan.part_images), method.terms * method.outs
        if plan.method == Method.DEPTHWISE:
            values = plan, source.shape, self.images, source.sums, source.norm
            yield each("correlate_depthwise", parts * count, *values, outputs, partials)
        else:
            products = method.correlating(plan.part_images * rows_of(plan))
            yield self.kernels.multiply(products, edge.gathered, outputs, partials)
        filters = plan, edge.ins, method.outs, edge.start
        yield each(method.join, count, *filters, parts, partials, self.memory.gradients.buffer)

    def _source_gradients(self, edge: EdgeMemory, method: "_Method") -> Iterator[Launch]:
        each, plan, source = self.kernels.each, edge.plan, edge.source
        outputs, shares = self.memory.outputs, self.memory.shares
        count, maps = self.images * source.values, source.shape.maps

        def scatter(windows: EdgePlan, row_step: int, tap_step: int, block: Buffer) -> Launch:
            read = windows, source.shape, row_step, tap_step, block, edge.winners
            return each("scatter_windows", count, *read, source.gradients)

        if plan.method in _POOLS:
            yield scatter(plan, maps, 0, outputs)
        elif plan.method == Method.DEPTHWISE:
            read = plan, source.shape, outputs, edge.packed
            yield each("scatter_depthwise", count, *read, source.gradients)
        else:
            yield self.kernels.multiply(method.sharing(), outputs, edge.packed, shares)
            if plan.method == Method.DIRECT:
                yield scatter(plan, method.terms, maps, shares)
                return
            yield each("spread_points", method.rows * maps, shares)
            # Each cell is now one window, whose taps are its 6x6 pixels.
            cell, span = plan.cell_height, plan.cell_height + plan.window_height - 1
            cells = plan._replace(
                window_height=span,
                window_width=span,
                stride_down=cell,
                stride_across=cell,
                cell_height=1,
                cell_width=1,
            )
            yield scatter(cells, maps, method.rows * maps, shares)

    def _method(self, edge: EdgeMemory) -> "_Method":
        rows, outs, taps = (
            self.images * rows_of(edge.plan),
            edge.target.shape.maps,
            planes(edge.plan),
        )
        if edge.plan.method == Method.WINOGRAD:
            names = (
                "pack_points",
                "gather_points",
                "deliver_points",
                "collect_points",
                "join_points",
            )
            return _Method(*names, taps, rows, edge.ins, outs, rows * outs)
        names = "pack_filters", "gather_windows", "deliver_outputs", "collect_outputs", "join_parts"
        return _Method(*names, 1, rows, taps * edge.ins, outs, self.images * edge.target.values)


class _Method(NamedTuple):
    """An edge's kernels, and its matrices for each point.

    The gathered one is [rows][terms], the filters' [terms][outs], and the outputs' [rows][outs].
    """

    pack: str
    gather: str
    deliver: str
    collect: str
    join: str
    points: int
    rows: int
    terms: int
    outs: int
    delivered: int  # the work-items that deliver or collect

    def filtering(self) -> list[Product]:
        rows, terms, outs = self.rows, self.terms, self.outs
        starts = ((n * rows * terms, n * terms * outs, n * rows * outs) for n in range(self.points))
        return [Product(rows, terms, outs, terms, 1, outs, 1, *at) for at in starts]

    def sharing(self) -> list[Product]:
        """The outputs' gradients times the transposed filters."""
        rows, terms, outs = self.rows, self.terms, self.outs
        starts = ((n * rows * outs, n * terms * outs, n * rows * terms) for n in range(self.points))
        return [Product(rows, outs, terms, outs, 1, 1, outs, *at) for at in starts]

    def correlating(self, part_rows: int) -> list[Product]:
        """The transposed gathered matrix times the outputs' gradients, for each part."""
        rows, terms, outs = self.rows, self.terms, self.outs
        chains = [
            (point * rows + first, min(part_rows, rows - first))
            for first in range(0, rows, part_rows)
            for point in range(self.points)
        ]
        return [
            Product(
                terms, length, outs, 1, terms, outs, 1, row * terms, row * outs, n * terms * outs
            )
            for n, (row, length) in enumerate(chains)
        ]
