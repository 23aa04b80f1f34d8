"""Where a layer network's numbers are on a device."""

from __future__ import annotations

from array import array
from typing import NamedTuple

from exact_core.kernel.layer_plan import MAP_VECTORS, EdgePlan, Method, Plan, pieces, planes
from exact_core.kernel.layer_spec import Architecture, Norm
from exact_core.kernel.opencl.driver import Buffer, Device
from exact_core.kernel.opencl.tables import BatchSettings, LayerShape


class Mirrored:
    """Floats that stay on the device, and are copied only when the host has asked for them."""

    def __init__(self, device: Device, count: int) -> None:
        self.buffer = device.zeros(count)
        self._array, self._is_with_host = array("f", [0]) * count, False

    def fetch(self) -> array[float]:
        if not self._is_with_host:
            self.buffer.read_into(self._array)
            self._is_with_host = True
        return self._array

    def send_back(self) -> None:
        if self._is_with_host:
            self.buffer.write(self._array)
            self._is_with_host = False


class LayerMemory(NamedTuple):
    shape: LayerShape
    sums: Buffer
    norm: Buffer
    gradients: Buffer

    @property
    def values(self) -> int:
        """Of one image."""
        return self.shape.maps * self.shape.height * self.shape.width


class EdgeMemory(NamedTuple):
    """The forward pass leaves `packed`, `gathered` and `winners` for the backward pass."""

    plan: EdgePlan
    source: LayerMemory
    target: LayerMemory
    start: int  # of its filters, in the parameters
    packed: Buffer
    gathered: Buffer
    winners: Buffer

    @property
    def ins(self) -> int:
        return 1 if self.plan.method == Method.DEPTHWISE else self.source.shape.maps


def rows_of(plan: EdgePlan) -> int:
    """Counts an image's rows in an edge's matrix products."""
    positions = 1 if plan.method == Method.WINOGRAD else plan.cell_height * plan.cell_width
    return plan.cell_rows * plan.cell_columns * positions


class Memory:
    """All the buffers of the passes. The edges use `outputs`, `shares` and `partials` in turn."""

    def __init__(self, device: Device, net: Architecture, plan: Plan, batch_size: int) -> None:
        self._device, self._net, self._batch_size = device, net, batch_size
        self.parameters = Mirrored(device, net.parameter_count)
        self.gradients = Mirrored(device, net.parameter_count)
        self.statistics = Mirrored(device, net.statistic_count)
        self.settings = device.holding(array("d", BatchSettings()))

        shared = [device.zeros(size) for size in plan.gradient_buffers]
        gradients = {place: shared[number] for place, number in plan.gradient_buffer_of.items()}
        self.layers = [
            self._layer(place, gradients.get(place) or device.zeros(0))
            for place in range(len(net.layers))
        ]
        self.edges = [self._edge(place, plan.edges[place]) for place in plan.order]

        self.outputs = device.zeros(batch_size * max(map(_outputs, self.edges)))
        hidden = (it for it in self.edges if it.source is not self.layers[0])
        self.shares = device.zeros(max((it.gathered.size // 4 for it in hidden), default=0))
        of_filters = (
            pieces(batch_size, it.plan.part_images) * it.packed.size // 4
            for it in self.edges
            if it.plan.part_images
        )
        self.partials = device.zeros(max([plan.partials, *of_filters]))

    def _layer(self, place: int, gradients: Buffer) -> LayerMemory:
        layer = self._net.layers[place]
        starts = self._net.norm_slices[place].start, self._net.statistic_slices[place].start
        kind, relu = (layer.norm, layer.relu) if place else (Norm.NONE, False)
        shape = LayerShape(
            layer.maps, layer.height, layer.width, list(Norm).index(kind), relu, *starts
        )
        norm = self._device.zeros(MAP_VECTORS * layer.maps)
        # The input's sums are its values, and adding -0 keeps even the sign of a zero.
        norm.write(array("f", [1] * layer.maps + [0.0 if place else -0.0] * layer.maps))
        sums = self._device.zeros(self._batch_size * layer.maps * layer.pixels)
        return LayerMemory(shape, sums, norm, gradients)

    def _edge(self, place: int, plan: EdgePlan) -> EdgeMemory:
        edge, zeros = self._net.edges[place], self._device.zeros
        source, target = self.layers[edge.source], self.layers[edge.target]
        filters = self._net.filter_size(edge) // edge.window.taps
        is_product = plan.method in (Method.DIRECT, Method.WINOGRAD)
        gathered = rows_of(plan) * planes(plan) * source.shape.maps * is_product
        winners = target.values * (plan.halved or plan.method == Method.MAX)
        return EdgeMemory(
            plan,
            source,
            target,
            self._net.filter_slices[place].start,
            packed=zeros(planes(plan) * filters),
            gathered=zeros(self._batch_size * gathered),
            winners=zeros(self._batch_size * winners),
        )


def _outputs(edge: EdgeMemory) -> int:
    points = planes(edge.plan) if edge.plan.method == Method.WINOGRAD else 1
    return points * rows_of(edge.plan) * edge.target.shape.maps
