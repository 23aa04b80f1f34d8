"""A site's scores, and what they say together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from exact_core.assessment.scores import Difference, Measure
from exact_core.errors import FormatError
from exact_core.federated.settings import SiloNumber
from exact_core.limits import MAX_EXAMPLES

_Share = Annotated[float, Meta(ge=0, le=1)]
_Loss = Annotated[float, Meta(ge=0, le=1e100)]
_Figure = Annotated[float, Meta(ge=-1e100, le=1e100)]

Kept = Literal["shared", "tuned", "federated", "alone"]

MEASURES = {
    "r2": "R²",
    "mae": "mean error",
    "auc": "AUC",
    "balanced_accuracy": "balanced accuracy",
    "loss": "loss",
    "calibration_error": "calibration error",
}
_MOST_CROSS_ENTROPY = 1000  # Only a regression's loss has no limit.
# Two measures are judged, on both sides, and together they may be wrong one time in twenty.
_TAIL = 0.05 / 4


class ModelScores(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Scores on held-out rows, with 95% `intervals`. None is what these rows or this task lack."""

    auc: _Share | None = None
    accuracy: _Share | None = None
    balanced_accuracy: _Share | None = None
    mae: _Loss | None = None
    r2: _Figure | None = None
    loss: _Loss
    calibration_error: _Share | None = None
    intervals: dict[Annotated[str, Meta(max_length=20)], tuple[_Figure, _Figure]]

    def __post_init__(self) -> None:
        if self.mae is None and self.loss > _MOST_CROSS_ENTROPY:
            raise ValueError(f"no model has a loss above {_MOST_CROSS_ENTROPY}")


class Gain(Struct, frozen=True, forbid_unknown_fields=True):
    auc: Annotated[float, Meta(ge=-1, le=1)]
    standard_error: _Share


class SiteScores(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All that a site sends, if it chooses to. `payload` is the digest of what it was handed.

    `federated` is the `tuned` model where that is clearly better, and else the `shared` one.
    The first scores that were stored have only a `gain`, and nothing that follows it here.
    """

    silo: SiloNumber
    payload: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
    held_out_rows: Annotated[int, Meta(ge=1, le=MAX_EXAMPLES)]
    federated: ModelScores
    alone: ModelScores
    gain: Gain | None
    gains: dict[Measure, Difference] = {}
    shared: ModelScores | None = None
    tuned: ModelScores | None = None
    kept: Kept | None = None

    @property
    def models(self) -> dict[Kept, ModelScores]:
        found: dict[Kept, ModelScores | None] = {"shared": self.shared, "tuned": self.tuned}
        found |= {"federated": None if self.shared else self.federated, "alone": self.alone}
        return {name: scores for name, scores in found.items() if scores}

    @property
    def differences(self) -> dict[Measure, Difference]:
        if self.gains or not self.gain:
            return self.gains
        return {"auc": Difference(self.gain.auc, self.gain.standard_error, degrees=2)}


class MeanGain(NamedTuple):
    """The mean gain over so many `sites`. The intervals of both measures together hold at 95%."""

    sites: int
    value: float
    low: float
    high: float


def mean_gains(scores: Sequence[SiteScores]) -> dict[Measure, MeanGain]:
    by_measure = defaultdict(list)
    for site in scores:
        for measure, difference in site.differences.items():
            by_measure[measure].append(difference)
    return {measure: mean_gain(found) for measure, found in by_measure.items()}


def mean_gain(gains: Sequence[Difference]) -> MeanGain:
    from scipy.special import stdtrit  # It is slow to load.

    mean, error = fmean(it.value for it in gains), math.hypot(*(it.standard_error for it in gains))
    unsure = math.fsum(it.standard_error**4 / it.degrees for it in gains)
    quantile = -float(stdtrit(error**4 / unsure if unsure else 1, _TAIL))
    margin = quantile * error / len(gains)
    return MeanGain(len(gains), mean, max(mean - margin, -1), min(mean + margin, 1))


def read_site_scores(content: bytes) -> SiteScores:
    try:
        return msgspec.json.decode(content.decode("utf-8-sig"), type=SiteScores)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise FormatError(f"these are not the scores of exact federate finish: {error}") from None
