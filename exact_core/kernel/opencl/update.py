"""The launches of one update, which takes all of Muon's matrices together."""

from array import array
from collections.abc import Iterator
from itertools import chain

from exact_core.kernel.layer_plan import Plan
from exact_core.kernel.layer_spec import Architecture, Step
from exact_core.kernel.opencl.driver import Buffer, Launch
from exact_core.kernel.opencl.kernels import Kernels
from exact_core.kernel.opencl.memory import Memory, Mirrored
from exact_core.kernel.opencl.tables import Product, Rule, Span

_CHAINS, _MEASURES = 16, 18  # As in update.cl.


class Update:
    def __init__(self, kernels: Kernels, net: Architecture, plan: Plan, memory: Memory) -> None:
        self._kernels, self._memory, self._count = kernels, memory, net.parameter_count
        device, self._spans = kernels.device, list(_spans(net, plan))
        self._matrices = [span for span in self._spans if span.rule == Rule.MUON]
        self._entries = sum(span.side**2 for span in self._matrices)
        self.velocities = Mirrored(device, self._count)
        self._table = device.holding(array("i", chain.from_iterable(self._spans)))
        self._rules = device.zeros(3 * len(Rule))
        self._measures = device.zeros(_MEASURES * len(self._spans))
        self._directions, self._orthogonal = device.zeros(self._count), device.zeros(self._count)
        self._squares = [device.zeros(self._entries) for _ in range(4)]

    def set_rules(self, step: Step) -> None:
        muon = step.muon_rate, step.muon_momentum, step.muon_decay
        filters, norms = (step.rate, step.momentum, step.decay), (step.rate, step.momentum, 0)
        self._rules.write(array("f", [*muon, *filters, *norms]))

    def launches(self, newton_steps: int, renormalise: bool) -> Iterator[Launch]:
        if not self._count:
            return
        each, memory = self._kernels.each, self._memory
        common = self._count, self._table, self._rules
        yield each(
            "accelerate", *common, memory.gradients.buffer, self.velocities.buffer, self._directions
        )
        if self._matrices:
            yield from self._orthogonalise(newton_steps, renormalise)
        directions = self._directions, self._orthogonal
        yield each("descend", *common, self._measures, *directions, memory.parameters.buffer)

    def _orthogonalise(self, newton_steps: int, renormalise: bool) -> Iterator[Launch]:
        each, multiply = self._kernels.each, self._kernels.multiply
        table, measures, directions = self._table, self._measures, self._directions
        gram, all_steps, later_step, spare = self._squares
        squares = [_square(span) for span in self._matrices]

        def polynomial(out: Buffer) -> Iterator[Launch]:
            yield multiply(squares, gram, gram, out)
            yield each("finish_polynomials", self._entries, table, gram, out)

        yield multiply([_gram(span) for span in self._matrices], directions, directions, gram)
        if renormalise:
            parameters = self._memory.parameters.buffer
            yield each("sum_squares", _CHAINS * len(self._spans), table, parameters, measures)
        yield each(
            "measure_matrices", len(self._spans), renormalise, table, self._rules, gram, measures
        )
        yield each("shrink_grams", self._entries, table, measures, gram)
        yield from polynomial(step := all_steps)
        for _ in range(1, newton_steps):
            yield multiply(squares, gram, step, spare)
            yield multiply(squares, step, spare, gram)
            yield from polynomial(step := later_step)
            yield multiply(squares, all_steps, step, spare)
            all_steps, spare = spare, all_steps
        if tall := [_tall_times_square(it) for it in self._matrices if _is_tall(it)]:
            yield multiply(tall, directions, all_steps, self._orthogonal)
        if wide := [_square_times_wide(it) for it in self._matrices if not _is_tall(it)]:
            yield multiply(wide, all_steps, directions, self._orthogonal)


def _spans(net: Architecture, plan: Plan) -> Iterator[Span]:
    matrices, square = {matrix.start: matrix for matrix in plan.muon_matrices}, 0
    for edge, at in zip(net.edges, net.filter_slices, strict=True):
        if at.start == at.stop:
            continue
        if matrix := matrices.get(at.start):
            side = min(matrix.rows, matrix.columns)
            yield Span(at.start, at.stop, Rule.MUON, square, side, matrix.rows)
            square += side * side
        else:
            is_last = edge.target == len(net.layers) - 1
            yield Span(at.start, at.stop, Rule.FILTERS if is_last else Rule.FROZEN, square)
    yield Span(net.norm_slices[0].start, net.parameter_count, Rule.NORMS, square)


def _is_tall(span: Span) -> bool:
    return span.rows > span.side


def _height(span: Span) -> int:
    return (span.stop - span.start) // span.side


def _gram(span: Span) -> Product:
    side, height = span.side, _height(span)
    across, along = (1, side) if _is_tall(span) else (height, 1)
    starts = span.start, span.start, span.square
    return Product(side, height, side, across, along, along, across, *starts, symmetric=True)


def _square(span: Span) -> Product:
    side, at = span.side, span.square
    return Product(side, side, side, 1, side, side, 1, at, at, at, symmetric=True)


def _tall_times_square(span: Span) -> Product:
    side = span.side
    return Product(span.rows, side, side, side, 1, side, 1, span.start, span.square, span.start)


def _square_times_wide(span: Span) -> Product:
    side, width = span.side, _height(span)
    return Product(side, side, width, 1, side, width, 1, span.square, span.start, span.start)
