"""Scores for each patient, speaker or other group, which a mean over all of them hides."""

from collections import defaultdict

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from exact_core.assessment.intervals import Floats, proportion_interval
from exact_core.assessment.scores import Interval
from exact_core.data.examples import Examples
from exact_core.data.notes import first_few


class GroupScores(Struct, frozen=True):
    """The accuracy's `interval` is for further examples of this same group.

    Only classes have the two.
    """

    group: str
    examples: int
    accuracy: float | None
    interval: Interval | None
    loss: float


def group_names(examples: Examples) -> list[str]:
    """Returns the name of each example's group: the user's, those that it joins, or its number."""
    if not examples.has_own_groups:
        return []
    spellings = defaultdict(set)
    for group, name in zip(examples.groups, examples.group_names, strict=False):
        spellings[group].add(name)
    names = {
        group: first_few(sorted(spellings[group] - {""})) or f"#{group + 1}"
        for group in set(examples.groups)
    }
    return [names[group] for group in examples.groups]


def scores_by_group(
    each_loss: Floats, hits: NDArray[np.bool_] | None, examples: Examples
) -> list[GroupScores]:
    """Returns each group's scores, the least accurate first."""
    members = defaultdict(list)
    for row, key in enumerate(zip(examples.groups, group_names(examples), strict=False)):
        members[key].append(row)
    found = [
        GroupScores(
            group=name,
            examples=len(rows),
            accuracy=None if hits is None else float(hits[rows].mean()),
            interval=None if hits is None else proportion_interval(hits[rows], np.array(rows)),
            loss=float(each_loss[rows].mean()),
        )
        for (_, name), rows in members.items()
    ]
    return sorted(found, key=lambda it: (it.accuracy or 0, -it.loss, it.group))
