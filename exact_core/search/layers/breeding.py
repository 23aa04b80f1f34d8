"""New designs: a first population of unlike ones, and then children of those that did best."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from exact_core.kernel.rng import Stream
from exact_core.search.layers.design import (
    AUGMENTATION_GENES,
    LAYOUT_GENES,
    RECIPE_GENES,
    Design,
    Genes,
    Space,
)

_PARENTS = 6
_CROSSOVER, _SIMPLEX = 0.25, 0.1
_SIMPLEX_SAMPLE = 3
# As in the EXACT paper, a point lies from half a step behind the mean to half past the best.
_LINE_LENGTH, _LINE_OFFSET = 2.0, 0.5
# A short trial cannot show the effect of one small change.
_MUTATIONS = 2, 3


class Child(NamedTuple):
    """`parents` are places in the ranking that it was bred from."""

    design: Design
    operators: tuple[str, ...]
    parents: tuple[int, ...]


def first_population(space: Space, usual: Design) -> list[Design]:
    """Returns designs that each make another guess about where the class shows in the data."""
    shape = space.data.shape
    side = max(shape[1:]) if shape.is_signal else min(shape[1:])
    narrow: Genes = {"width": usual.width / 2, "growth": 0.4, "batch_size": 32}
    long: Genes = {"filter_height": 9, "filter_width": 9} if shape.is_signal else {}
    along_a_line: Genes = {"shift_axis": "horizontal", "stretch_axis": "horizontal"}
    distorted: Genes = {"shift": side / 12, "stretch": 0.2, "contrast": 0.4, "mixup": 0.25}

    def finer(halvings: int) -> Genes:
        """Leaves to pooling stages what the stem did, so that small details survive."""
        halvings = min(halvings, usual.stem.bit_length() - 1)
        stages = {"stages": usual.stages + halvings, "halvings": usual.halvings + halvings}
        return {"stem": usual.stem >> halvings, "strided": 0, **stages}

    pointwise: Genes = {"filter_height": 1, "filter_width": 1, "stages": 2, "growth": 0.15}
    guesses: dict[str, Genes] = {
        "in fixed places": {**narrow, "head": "position", "shift": 0},
        "in a course in time": {**narrow, **long, **distorted, **along_a_line, "head": "mean"},
        "in fine texture": {**narrow, **finer(4), "head": "mean", "stretch": 0.2, "contrast": 0.2},
        "in detail and outline": {**narrow, **finer(2), **long, **distorted, "head": "mean"},
        "in any direction": {**narrow, "flip": True, "turns": True, "mixup": 0.25},
        "in single pixels": {
            **narrow,
            **pointwise,
            "halvings": 0,
            "head": "position",
            "mixup": 0.25,
        },
        "in coarse shapes": {"strided": 2, "growth": 0.4, "head": "mean", "shift": 0},
        "as usual, at half the size": {"strided": 1, "growth": 0.4},
        "far apart": {**narrow, **long, **finer(1), "dilation": 2, "depth": 3, "mixup": 0.5},
        "in many channels": {"depthwise": True, "strided": 1, "growth": 0.4, "filter_width": 5},
    }
    # Under a limit, work that is saved at full size buys many more weights further on.
    thrifty: list[Genes] = [
        {"strided": 1, "depth": 1, "stages": usual.stages + 1, "head": "mean"},
        {"strided": 1, "head": "mean"},
    ]
    # A count or a density adds up what small patches show, and those cannot tell images apart.
    patches: Genes = {**narrow, "stages": 1, "halvings": 1, "shift": usual.stem / 2}
    adding: list[Genes] = [{**patches, "stem": usual.stem // 2}, patches] * (usual.head == "mean")
    first = *thrifty * space.is_limited, *adding, *guesses.values()
    return [space.changed(usual, it) for it in first]


def bred(space: Space, ranking: Sequence[Design], stream: Stream) -> Child:
    """Returns a child of the first few designs, and most often of the very first."""
    count = min(len(ranking), _PARENTS)
    first, second = (min(stream.below(count), stream.below(count)) for _ in range(2))
    luck = stream.uniform()
    if luck < _CROSSOVER and first != second:
        parents = tuple(sorted((first, second)))
        genes = _crossover(ranking[parents[0]], ranking[parents[1]], stream)
        return Child(space.changed(ranking[parents[0]], genes), ("crossover",), parents)
    if luck > 1 - _SIMPLEX and count >= _SIMPLEX_SAMPLE:
        best, *others = sorted(stream.sample(range(count), _SIMPLEX_SAMPLE))
        genes = _simplex(ranking[best], [ranking[place] for place in others], stream)
        return Child(space.changed(ranking[best], genes), ("simplex",), (best,))
    genes = _mutations(space, ranking[first], stream)
    return Child(space.changed(ranking[first], genes), tuple(sorted(genes)), (first,))


def _crossover(fitter: Design, other: Design, stream: Stream) -> Genes:
    """Takes some of the other's genes. Those that shape the stages only make sense together."""
    stages = "stem", "stages", "halvings", "strided"
    linked = [stages, *((name,) for name in Design.__struct_fields__ if name not in stages)]
    return {name: getattr(other, name) for names in linked if stream.below(2) for name in names}


def _simplex(best: Design, others: Sequence[Design], stream: Stream) -> Genes:
    """Returns a random point on the line from the others' mean through the best."""
    position = stream.uniform() * _LINE_LENGTH - _LINE_OFFSET
    numbers = (name for name in best.__struct_fields__ if type(getattr(best, name)) in (int, float))
    means = {name: fmean(getattr(other, name) for other in others) for name in numbers}
    return {name: mean + position * (getattr(best, name) - mean) for name, mean in means.items()}


def _mutations(space: Space, parent: Design, stream: Stream) -> Genes:
    """Moves a few genes of one kind, each number to a neighbouring value."""
    kind = stream.choice([LAYOUT_GENES, AUGMENTATION_GENES + RECIPE_GENES])
    idle = {f"{name}_axis" for name in ("shift", "stretch") if not getattr(parent, name)}
    names = [name for name in kind if name in space.alleles and name not in idle]
    genes = {}
    for name in stream.sample(names, min(stream.choice(_MUTATIONS), len(names))):
        own, values = getattr(parent, name), space.alleles[name]
        if isinstance(own, str):
            genes[name] = stream.choice([value for value in values if value != own])
        else:
            lower, higher = [it for it in values if it < own], [it for it in values if it > own]
            genes[name] = stream.choice(lower[-1:] + higher[:1])
    return genes
