"""What an assessment says. It loads no statistics, so showing a stored one is quick."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from exact_core.formats.result import Score

Interval = tuple[float, float]
Measure = Literal["auc", "balanced_accuracy", "r2"]

# Below this many independent examples, a 95% interval is some ten points wide or more.
FEW_EXAMPLES = 200
MOST_DEGREES = 1e6


class Summary(Struct, frozen=True, kw_only=True):
    """Scores of any task. `intervals` are the 95% ones of its main figures, by their names.

    groups: None if the examples were taken to be independent.
    """

    examples: int
    groups: int | None
    intervals: dict[str, Interval]

    @property
    def figures(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in self.intervals}

    def headline(self) -> "Summary":
        """Returns it without its details."""
        return self

    def score(self) -> Score:
        raise NotImplementedError


class Headline(Summary, frozen=True, kw_only=True):
    """A classifier's main figures.

    auc: the mean over the classes of each against the rest; None with examples of one class only.
    majority: the accuracy of always answering with the commonest class.
    """

    accuracy: float
    balanced_accuracy: float
    auc: float | None
    majority: float


class Change(Struct, frozen=True):
    before: Summary
    after: Summary


class Difference(Struct, frozen=True, forbid_unknown_fields=True):
    """A paired gain, whose error has so many `degrees` of freedom."""

    value: Annotated[float, Meta(ge=-1, le=1)]
    standard_error: Annotated[float, Meta(ge=0, le=1)]
    degrees: Annotated[float, Meta(ge=1, le=2 * MOST_DEGREES)]


class OutputErrors(Struct, frozen=True, kw_only=True):
    """`coverage` is the share of the `examples` with this target whose interval holds it."""

    name: str
    examples: int
    mae: float
    rmse: float
    r2: float | None
    coverage: float | None
    intervals: dict[str, Interval]


class Errors(Summary, frozen=True, kw_only=True):
    """A regression's figures, as means over its `outputs`. Targets that never vary have no `r2`.

    baseline_mae: that of always answering with the training images' mean.
    """

    mae: float
    rmse: float
    r2: float | None
    baseline_mae: float
    loss: float
    outputs: list[OutputErrors]

    def headline(self) -> "Errors":
        return replace(self, outputs=[])

    def score(self) -> Score:
        return Score(self.loss * self.examples, 0, self.examples)


class LabelScores(Struct, frozen=True, kw_only=True):
    """Of the `examples` for which the label is known, `positives` have it."""

    label: str
    examples: int
    positives: int
    threshold: float
    auc: float | None
    accuracy: float
    recall: float | None
    precision: float | None
    intervals: dict[str, Interval]


class Rankings(Summary, frozen=True, kw_only=True):
    """The figures of several labels, as means over the `labels`.

    majority: the accuracy of giving each label always or never.
    exact_matches: the share of the examples that get just their own labels.
    """

    auc: float | None
    accuracy: float
    exact_matches: float
    majority: float
    loss: float
    labels: list[LabelScores]

    def headline(self) -> "Rankings":
        return replace(self, labels=[])

    def score(self) -> Score:
        right = round(self.exact_matches * self.examples)
        return Score(self.loss * self.examples, right, self.examples)


class ClassScores(Struct, frozen=True):
    """A class without examples has no recall, and one that is never predicted no precision."""

    label: str
    examples: int
    recall: float | None
    precision: float | None
    intervals: dict[str, Interval]


class CalibrationBin(Struct, frozen=True):
    """The answers that were given with about this `confidence`, and how often they were right."""

    confidence: float
    accuracy: float
    interval: Interval
    examples: int


class Calibration(Struct, frozen=True):
    """`error` is the mean distance between confidence and accuracy: the ECE."""

    error: float
    bins: list[CalibrationBin]


class Assessment(Headline, frozen=True, kw_only=True):
    """`confusion` has a row for each true class, and a column for each predicted one."""

    loss: float
    classes: list[ClassScores]
    confusion: list[list[int]]
    calibration: Calibration

    def score(self) -> Score:
        return Score(self.loss * self.examples, round(self.accuracy * self.examples), self.examples)

    def headline(self) -> Headline:
        return Headline(**{name: getattr(self, name) for name in Headline.__struct_fields__})
