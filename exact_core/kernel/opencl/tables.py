"""The structures and constants that the host and the kernels share, and their C declarations."""

from enum import IntEnum
from typing import NamedTuple

from exact_core.kernel.layer_plan import EdgePlan, Method
from exact_core.kernel.layer_spec import Norm


class LayerShape(NamedTuple):
    maps: int
    height: int
    width: int
    norm: int  # its place in `Norm`
    relu: bool
    parameters: int  # where its own begin
    statistics: int


class Product(NamedTuple):
    """out[rows][columns] = left[rows][inner] times right[inner][columns].

    The factors are read with the given steps, so either may be transposed. `left`, `right` and
    `out` are offsets in their buffers. Of a `symmetric` one, the lower triangle mirrors the upper.
    """

    rows: int
    inner: int
    columns: int
    left_row: int
    left_inner: int
    right_inner: int
    right_column: int
    left: int = 0
    right: int = 0
    out: int = 0
    symmetric: bool = False


class Rule(IntEnum):
    MUON = 0
    FILTERS = 1
    NORMS = 2
    FROZEN = 3


class Span(NamedTuple):
    """Parameters that are updated by one rule. Under Muon they are a matrix with so many rows."""

    start: int
    stop: int
    rule: Rule
    square: int  # where its small square is, among those of all matrices
    side: int = 0
    rows: int = 0


class BatchSettings(NamedTuple):
    alpha: float = 0.0
    smoothing: float = 0.0


def declarations() -> str:
    structures = [
        ("edge_plan", "int", EdgePlan._fields),
        ("layer", "int", LayerShape._fields),
        ("product", "int", Product._fields),
        ("span", "int", Span._fields),
        ("batch_settings", "double", BatchSettings._fields),
    ]
    lines = [
        f"typedef struct {{ {kind} {', '.join(fields)}; }} {name};"
        for name, kind, fields in structures
    ]
    for choices in Method, Norm, Rule:
        names = (f"{choices.__name__.upper()}_{name}" for name in choices.__members__)
        lines.append(f"enum {{ {', '.join(names)} }};")
    return "\n".join(lines)
