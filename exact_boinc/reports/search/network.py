"""A network as a layered drawing: the input at the top and the classes at the bottom."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from exact_core.genome.genes import Node
from exact_core.genome.graph import Genome

MAX_CLASSES_DRAWN = 40

_MARGIN = 24
_GAP = 10
_NARROWEST, _WIDEST = 480, 1020
_FEWEST_PLACES = 5
_FAN_ROOM = {"input": 0, "hidden": 24, "output": 48}
_LETTER_WIDTH = 7
_LONGEST_LABEL = 24
_SWEEPS = 8


@dataclass(eq=False)
class Box:
    """A node, or all outputs where they are too many to draw. `x` and `y` are its centre."""

    kind: str
    text: str
    note: str
    shade: float = 0
    label: str = ""
    height: float = 18
    x: float = 0
    y: float = 0
    edge_opacity: float = 1
    incoming: list["Link"] = field(default_factory=list)
    outgoing: list["Link"] = field(default_factory=list)

    @property
    def width(self) -> float:
        return 6 + 6 * len(self.text)

    @property
    def room(self) -> float:
        return self.width + _GAP

    @property
    def neighbours(self) -> list["Box"]:
        return [link.source for link in self.incoming] + [link.target for link in self.outgoing]


@dataclass(frozen=True)
class Link:
    source: Box
    target: Box
    note: str

    @property
    def path(self) -> str:
        start, end = self.source, self.target
        top, bottom = start.y + start.height / 2, end.y - end.height / 2
        bend = (bottom - top) * 0.4
        return (
            f"M{start.x:.0f} {top:.0f}C{start.x:.0f} {top + bend:.0f} "
            f"{end.x:.0f} {bottom - bend:.0f} {end.x:.0f} {bottom:.0f}"
        )


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    links: list[Link]
    width: int
    height: int
    slanted_labels: bool


def draw_network(genome: Genome, labels: Sequence[str]) -> Drawing:
    """The live part. No two boxes overlap, and every edge leads downwards."""
    box_of = _boxes(genome, labels)
    links = _links(genome, box_of)
    boxes = list(dict.fromkeys(box_of.values()))
    rows = _rows(boxes)
    _fade(rows)

    room_for_edges = min(_WIDEST, max(_NARROWEST, 40 * math.sqrt(len(links))))
    span = max(room_for_edges, *map(_room, rows))
    label_width = _LETTER_WIDTH * max(len(box.label) for box in boxes)
    slanted = label_width + _GAP > span / max(len(rows[-1]), _FEWEST_PLACES)
    # Slanted labels lean to the left of their boxes.
    overhang = 0.7 * label_width if slanted else 0
    row_height = min(150, max(64, round(span * 0.8 / len(rows))))
    for number, row in enumerate(rows):
        for box in row:
            # Many edges meet at the inputs and the outputs, which need more room for it.
            box.y = _MARGIN + number * row_height + _FAN_ROOM[box.kind]
    _untangle(rows, span, centre=max(_MARGIN, overhang) + span / 2)
    width = max(_MARGIN, overhang) + span + _MARGIN
    height = rows[-1][0].y + 2 * _MARGIN + overhang
    return Drawing(boxes, links, round(width), round(height), slanted)


def _boxes(genome: Genome, labels: Sequence[str]) -> dict[int, Box]:
    """By node, in an order in which every edge leads forwards."""
    largest = max(node.pixels for node in genome.live_nodes)

    def feature_map(node: Node, name: str) -> Box:
        size = _size(node.height, node.width)
        return Box(node.kind, size, f"{name}: {size}", shade=math.sqrt(node.pixels / largest))

    boxes = {
        node.id: feature_map(node, f"Input channel {channel}")
        for channel, node in enumerate(genome.inputs, 1)
    }
    boxes |= {node.id: feature_map(node, f"Node {node.id}") for node in genome.live_hidden}
    if len(labels) > MAX_CLASSES_DRAWN:
        every = Box("output", f"{len(labels):,} classes", "All outputs")
        return boxes | {node.id: every for node in genome.outputs}
    for node, label in zip(genome.outputs, labels, strict=True):
        short = label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
        boxes[node.id] = Box("output", _size(1, 1), f"Class {label}", label=short)
    return boxes


def _links(genome: Genome, box_of: dict[int, Box]) -> list[Link]:
    edges = defaultdict(list)
    for edge in genome.live_edges:
        edges[box_of[edge.source], box_of[edge.target]].append(edge)
    links = []
    for (source, target), (edge, *others) in edges.items():
        count = f"{1 + len(others):,} filters" if others else "Filter"
        note = f"{count} of {_size(*genome.filter_shape(edge))}"
        links.append(link := Link(source, target, "Pooling" if edge.pools else note))
        source.outgoing.append(link)
        target.incoming.append(link)
    return links


def _size(height: int, width: int) -> str:
    return f"{height}\N{MULTIPLICATION SIGN}{width}"


def _rows(boxes: list[Box]) -> list[list[Box]]:
    """A hidden node takes the first row with room below its sources.

    One that feeds more nodes than it reads then sinks towards them, which shortens the edges.
    """
    hidden = [box for box in boxes if box.kind == "hidden"]
    row_of = {box: 0 for box in boxes if box.kind == "input"}
    filled: dict[int, float] = defaultdict(float)
    for box in hidden:
        row = 1 + max(row_of[link.source] for link in box.incoming)
        while filled[row] + box.room > _WIDEST:
            row += 1
        row_of[box] = row
        filled[row] += box.room
    last = 1 + max(row_of.values())
    row_of |= {box: last for box in boxes if box.kind == "output"}
    for box in reversed(hidden):
        if len(box.outgoing) > len(box.incoming):
            filled[row_of[box]] -= box.room
            free = range(min(row_of[link.target] for link in box.outgoing) - 1, 0, -1)
            row_of[box] = next(row for row in free if filled[row] + box.room <= _WIDEST)
            filled[row_of[box]] += box.room
    rows = defaultdict(list)
    for box in boxes:
        rows[row_of[box]].append(box)
    return [row for _, row in sorted(rows.items())]


def _untangle(rows: list[list[Box]], span: float, centre: float) -> None:
    """Sugiyama's barycentre rule. Channels and classes keep their order."""
    for row in rows:
        _spread(row, span, centre)
    hidden = list(enumerate(rows[1:-1]))
    for sweep in range(_SWEEPS):
        for number, row in hidden if sweep % 2 else reversed(hidden):
            row.sort(key=lambda box: fmean(other.x for other in box.neighbours))
            _spread(row, span, centre, lean=(-1) ** number if len(row) < _FEWEST_PLACES else 0)


def _spread(row: list[Box], span: float, centre: float, lean: int = 0) -> None:
    """Evenly over the span, or over its middle if the boxes are few.

    Such rows `lean` to alternate sides, or an edge that skips one would hide behind its boxes.
    """
    slack = max(0, span / max(len(row), _FEWEST_PLACES) - _room(row) / len(row))
    left = centre + 0.4 * lean * slack - (_room(row) + slack * len(row)) / 2
    for box in row:
        box.x = round(left + (box.room + slack) / 2)
        left += box.room + slack


def _room(row: list[Box]) -> float:
    return sum(box.room for box in row)


def _fade(rows: list[list[Box]]) -> None:
    """The more edges pass below a row, the fainter those that leave it, so that bundles show."""
    passing = 0
    for row in rows[:-1]:
        passing += sum(len(box.outgoing) - len(box.incoming) for box in row)
        for box in row:
            box.edge_opacity = round(min(0.6, 4 / math.sqrt(passing)), 2)
