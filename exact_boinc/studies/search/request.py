"""A search as a user asks for it, whether by a command, from Python or over HTTP."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from exact_core.assessment.metrics import imbalance_note, metric_for
from exact_core.configuration import Table
from exact_core.data.dataset import ImageSet
from exact_core.data.examples import PreparedData
from exact_core.errors import SettingsError
from exact_core.limits import MAX_EPOCHS
from exact_core.search.budget import NO_BUDGET, Budget
from exact_core.search.presets import DEFAULT_PRESET, load_settings, strategy_of
from exact_core.search.problem import JobLength
from exact_core.search.settings import SearchSettings
from exact_core.transfer.start import Start

USUAL_JOB_MINUTES, MAX_JOB_MINUTES = 20, 100_000
# As often as the paper's jobs see each image. Beyond that, a longer job gains little.
USUAL_MOST_PASSES = 50

# The bounds are for requests that come over HTTP.
Text = Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]*$")]
_Value = bool | int | float | Text | list[int | float]
_Few = Meta(max_length=100)
_Section = Annotated[dict[Text, _Value | Annotated[dict[Text, _Value], _Few]], _Few]


class SearchRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`changes` to the preset have the form of a --config file. `optimizer` is a file's content."""

    source: Text = ""
    name: Text | None = None
    preset: Text = DEFAULT_PRESET
    changes: Annotated[dict[Text, _Value | _Section], _Few] = field(default_factory=dict)
    budget: Budget = NO_BUDGET
    seed: int = 0
    job_minutes: Annotated[float, Meta(gt=0, le=MAX_JOB_MINUTES)] | None = None
    learn_from: Text | None = None
    start_from: Start | None = None
    optimizer: bytes | None = None

    def settings(self, lessons: Table | None = None) -> SearchSettings:
        """Returns the settings that it asks for, or raises `SettingsError`."""
        strategy = strategy_of(self.preset)
        tuning: dict[str, Any] = {}
        if start := self.start_from:
            try:
                tuning = strategy.fine_tuning(start.model)
            except SettingsError as error:
                raise SettingsError(f"cannot start from {start.name}: {error}") from None
        return load_settings(self.preset, self.changes, lessons or {}, tuning)

    def split(self, images: ImageSet, note: Callable[[str], None]) -> PreparedData:
        settings = self.settings()
        data = images.prepare(settings.data.validation, settings.data.fraction)
        for remark in data.notes:
            note(remark)
        labels = data.pack.training.labels
        if settings.metric == "auto" and metric_for(labels) != "accuracy":
            note(imbalance_note(labels))
        return data

    def job_length(self) -> JobLength | None:
        """Returns the length of a volunteer's job, unless the settings fix that."""
        if self.job_minutes:
            return JobLength(60 * self.job_minutes, MAX_EPOCHS)
        if self.settings().fixes_job_length:
            return None
        return JobLength(60 * USUAL_JOB_MINUTES, USUAL_MOST_PASSES)
