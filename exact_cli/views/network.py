"""A network as a layered drawing: the input at the top and the classes at the bottom."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from exact_core.genome.graph import Genome, Node

MAX_CLASSES_DRAWN = 40

_MARGIN = 24
_WIDTHS = 480, 1000
_ROW_NODES = 22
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
    width: float = 0
    height: float = 18
    x: float = 0
    y: float = 0
    incoming: list["Link"] = field(default_factory=list)
    outgoing: list["Link"] = field(default_factory=list)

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

    @property
    def link_opacity(self) -> float:
        """The more edges, the fainter each, so that bundles show and nodes stay in front."""
        return round(min(0.7, 7 / math.sqrt(len(self.links))), 2)


def draw_network(genome: Genome, labels: Sequence[str]) -> Drawing:
    """The live part. No two boxes overlap, and every edge leads downwards."""
    box_of = _boxes(genome, labels)
    links = _links(genome, box_of)
    boxes = list(dict.fromkeys(box_of.values()))
    rows = _rows(boxes)

    box_width = 6 + 6 * max(len(box.text) for box in boxes if box.kind != "output")
    for box in boxes:
        box.width = 6 + 6 * len(box.text) if box.kind == "output" else box_width
    room_for_edges = min(_WIDTHS[1], max(_WIDTHS[0], 40 * math.sqrt(len(links))))
    span = max(room_for_edges, *(len(row) * (row[0].width + 10) for row in rows))
    label_width = _LETTER_WIDTH * max(len(box.label) for box in boxes)
    slanted = label_width + 8 > _pitch(rows[-1], span)
    # Slanted labels lean to the left of their boxes.
    margin = max(_MARGIN, 0.7 * label_width if slanted else 0)
    row_height = min(150, max(64, round(span * 0.75 / len(rows))))
    for number, row in enumerate(rows):
        for box in row:
            box.y = _MARGIN + number * row_height
    _untangle(rows, span, centre=margin + span / 2)
    height = rows[-1][0].y + 2 * _MARGIN + (0.75 * label_width if slanted else 0)
    return Drawing(boxes, links, round(margin + span + _MARGIN), round(height), slanted)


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
    filters = defaultdict(list)
    for edge in genome.live_edges:
        filters[box_of[edge.source], box_of[edge.target]].append(genome.filter_shape(edge))
    links = []
    for (source, target), shapes in filters.items():
        count = f"{len(shapes):,} filters" if len(shapes) > 1 else "Filter"
        links.append(link := Link(source, target, f"{count} of {_size(*shapes[0])}"))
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
    filled: Counter[int] = Counter()
    for box in hidden:
        row = 1 + max(row_of[link.source] for link in box.incoming)
        while filled[row] == _ROW_NODES:
            row += 1
        row_of[box] = row
        filled[row] += 1
    last = 1 + max(row_of.values())
    row_of |= {box: last for box in boxes if box.kind == "output"}
    for box in reversed(hidden):
        if len(box.outgoing) > len(box.incoming):
            filled[row_of[box]] -= 1
            free = range(min(row_of[link.target] for link in box.outgoing) - 1, 0, -1)
            row_of[box] = next(row for row in free if filled[row] < _ROW_NODES)
            filled[row_of[box]] += 1
    rows = defaultdict(list)
    for box in boxes:
        rows[row_of[box]].append(box)
    return [row for _, row in sorted(rows.items())]


def _untangle(rows: list[list[Box]], span: float, centre: float) -> None:
    """Sugiyama's barycentre rule. Channels and classes keep their order."""
    for row in rows:
        _spread(row, span, centre)
    for sweep in range(_SWEEPS):
        for row in rows[1:-1] if sweep % 2 else rows[-2:0:-1]:
            row.sort(key=lambda box: fmean(other.x for other in box.neighbours))
            _spread(row, span, centre)


def _spread(row: list[Box], span: float, centre: float) -> None:
    pitch = _pitch(row, span)
    for place, box in enumerate(row):
        box.x = round(centre + (place - (len(row) - 1) / 2) * pitch)


def _pitch(row: list[Box], span: float) -> float:
    return span / max(len(row), 5)
