"""Labelled images in the one layout that the kernel reads."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from exact_core.data.memory import NOTHING_SEEN, UNKNOWN, Memory, Trace
from exact_core.data.preprocessing import Preprocessing
from exact_core.genome.genes import Shape
from exact_core.genome.objective import CLASSES, Objective


@dataclass(frozen=True)
class Examples:
    """Labelled images.

    `pixels` are flat bytes, [example][channel][row][column]; `labels` are classes ("H").
    Any other task has `targets` ("d"), [example][output] with NaN for a gap, and all labels 0.

    `names` are what the user knows them by, and `groups` number the patients, slides or the like
    that they come from, or their sets of copies. `group_names` has each example's group as the user
    spells it, and is empty for mere copies. Any may be unknown, and none goes to a worker.
    """

    pixels: bytes | memoryview
    labels: array[int]
    names: Sequence[str] = field(default=(), compare=False)
    groups: Sequence[int] = field(default=(), compare=False)
    group_names: Sequence[str] = field(default=(), compare=False)
    targets: array[float] = field(default_factory=lambda: array("d"), compare=False)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def truths(self) -> array[int] | array[float]:
        return self.targets or self.labels

    def encoded(self) -> list[bytes | memoryview]:
        """Return the pieces of its bytes: the labels, any targets, and the pixels."""
        return [self.labels.tobytes(), self.targets.tobytes(), self.pixels]

    @classmethod
    def decoded(cls, content: memoryview, count: int, objective: Objective) -> Examples:
        """Read those bytes. The pixels are a view of `content`."""
        end = 2 * count + 8 * count * len(objective.scales)
        labels, targets = bytes(content[: 2 * count]), bytes(content[2 * count : end])
        return cls(content[end:], array("H", labels), targets=array("d", targets))

    @property
    def independent(self) -> int:
        """The number of groups, or else of examples."""
        return len(set(self.groups)) or len(self)

    @property
    def has_own_groups(self) -> bool:
        """Whether the user's data has groups, and not just copies."""
        return any(self.group_names) if self.group_names else bool(self.groups)

    def picked(self, rows: Sequence[int]) -> Examples:
        """Return a copy of these rows, which does not keep the other examples alive."""
        size, outputs = len(self.pixels) // len(self), len(self.targets) // len(self)
        targets = (self.targets[row * outputs : (row + 1) * outputs] for row in rows if outputs)
        pixels = b"".join(self.pixels[row * size : (row + 1) * size] for row in rows)
        return Examples(
            pixels,
            array("H", (self.labels[row] for row in rows)),
            [self.names[row] for row in rows] if self.names else (),
            [self.groups[row] for row in rows] if self.groups else (),
            [self.group_names[row] for row in rows] if self.group_names else (),
            array("d", b"".join(targets)),
        )

    @classmethod
    def joined(cls, *parts: Examples) -> Examples:
        """Concatenate the parts, without names. The groups are kept if all parts have them."""
        groups = [group for part in parts for group in part.groups]
        labels = array("H", (label for part in parts for label in part.labels))
        pixels = b"".join(part.pixels for part in parts)
        targets = array("d", b"".join(part.targets for part in parts))
        known = groups if len(groups) == len(labels) else ()
        return cls(pixels, labels, groups=known, targets=targets)


class ImageForm(NamedTuple):
    """The shape and preprocessing that other files need, to stand beside some images."""

    shape: Shape
    preprocessing: Preprocessing


class Looks(NamedTuple):
    """The mean and covariance of some images' statistics, and the distance that few are beyond."""

    mean: tuple[float, ...]
    covariance: tuple[float, ...]
    limit: float


class ChannelScale(NamedTuple):
    """A channel's normalisation: a network sees (pixel / 255 - mean) / deviation."""

    mean: float
    deviation: float


@dataclass(frozen=True)
class Pack:
    """All that a worker may see of a data set. It never holds the unseen test images.

    `classes` counts the outputs of any task. `frozen` are filters that no job changes, so that they
    reach a host only once.
    """

    shape: Shape
    classes: int
    scales: tuple[ChannelScale, ...]
    training: Examples
    validation: Examples
    frozen: Mapping[int, array[float]] = field(default_factory=dict)
    objective: Objective = CLASSES


@dataclass(frozen=True)
class PreparedData:
    """A data set, split for a search. `test` never goes to a worker and influences nothing.

    `digest` is that of the data set that was split. `memory` is that of a model which learns from
    the pack, and `test_traces` are what it gains by learning from the test images too.
    `inherited` has those of these images that a trained start has seen. `notes` tell what the
    split left out, and `looks` are those of the training images.
    """

    pack: Pack
    test: Examples
    labels: tuple[str, ...]
    preprocessing: Preprocessing
    digest: str = ""
    memory: Memory = UNKNOWN
    test_traces: tuple[Trace, ...] = ()
    inherited: Memory = NOTHING_SEEN
    notes: tuple[str, ...] = ()
    looks: Looks | None = None
