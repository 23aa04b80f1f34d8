"""What an assessment says. It loads no statistics, so showing a stored one is quick."""

from msgspec import Struct

from exact_core.formats.result import Score

Interval = tuple[float, float]

# Below this many independent examples, a 95% interval is some ten points wide or more.
FEW_EXAMPLES = 200


class Headline(Struct, frozen=True, kw_only=True):
    """`intervals` are the 95% ones of the three scores, by their names.

    groups: None if the examples were taken to be independent.
    auc: the mean over the classes of each against the rest; None with examples of one class only.
    majority: the accuracy of always answering with the commonest class.
    """

    examples: int
    groups: int | None
    accuracy: float
    balanced_accuracy: float
    auc: float | None
    intervals: dict[str, Interval]
    majority: float


class Change(Struct, frozen=True):
    before: Headline
    after: Headline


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
