"""What a user can set about a federation. docs/optimizer.md explains each key."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from exact_core import limits
from exact_core.configuration import Table, with_changes, with_file
from exact_core.errors import SettingsError
from exact_core.genome.recipe import Seed
from exact_core.kernel.perceptron import MAX_HIDDEN_LAYERS
from exact_core.optimizer import Inputs, Scale

MAX_SILOS = 1000
MAX_ROUNDS = 100_000
MAX_STEPS = 100_000
MAX_WIDTH = 100_000

SiloNumber = Annotated[int, Meta(ge=1, le=MAX_SILOS)]
RoundNumber = Annotated[int, Meta(ge=1, le=MAX_ROUNDS)]
Steps = Annotated[int, Meta(ge=2, le=MAX_STEPS)]
Width = Annotated[int, Meta(ge=1, le=MAX_WIDTH)]
Hidden = Annotated[tuple[Width, ...], Meta(min_length=1, max_length=MAX_HIDDEN_LAYERS)]
Aggregate = Literal["fedavg", "pearson", "spearman"]

_Episodes = Annotated[int, Meta(ge=1, le=1_000_000)]
_Rows = Annotated[int, Meta(ge=1, le=limits.MAX_EXAMPLES)]


class MetaTraining(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A silo's work in one round. An episode trains a fresh model for `horizon` steps."""

    episodes: _Episodes = 14
    horizon: Steps = 100
    unroll: Annotated[int, Meta(ge=1, le=1000)] = 20
    sampled_coordinates: Annotated[int, Meta(ge=0, le=limits.MAX_WEIGHTS)] = 512
    meta_rate: Annotated[float, Meta(gt=0, le=10)] = 0.003
    patience: _Episodes = 5
    batch_size: Annotated[int, Meta(ge=1, le=4096)] = 128
    activation: Literal["sigmoid", "relu"] = "sigmoid"
    initial_deviation: Annotated[float, Meta(gt=0, le=100)] = 0.01


class Split(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a data set becomes the probe set, the holdout and the silos."""

    kind: Literal["even", "label-skewed"] = "even"
    dominant_share: Annotated[float, Meta(ge=0, le=1)] = 0.9
    column: str | None = None
    silo_rows: _Rows | None = None
    probe_rows: _Rows = 2000
    holdout_share: Annotated[float, Meta(gt=0, lt=1)] = 0.4
    drugs: Annotated[int, Meta(ge=1, le=MAX_WIDTH)] = 1400


class Evaluation(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How optimizers are compared; `steps` of None means the horizon."""

    seeds: Annotated[int, Meta(ge=1, le=1000)] = 8
    tuning_seeds: Annotated[int, Meta(ge=1, le=1000)] = 3
    steps: Steps | None = None
    fine_tune_episodes: Annotated[int, Meta(ge=0, le=1_000_000)] = 0


class FederationSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`hidden` has an entry for each silo: the widths of its model's hidden layers."""

    hidden: Annotated[tuple[Hidden, ...], Meta(min_length=1, max_length=MAX_SILOS)] = ((20,),) * 5
    rounds: RoundNumber = 5
    aggregate: Aggregate = "pearson"
    seed: Seed = 0
    inputs: Inputs = "adam"
    scale: Scale = 0.1
    training: MetaTraining = MetaTraining()
    split: Split = Split()
    evaluation: Evaluation = Evaluation()

    @property
    def silos(self) -> range:
        """Silos and rounds are numbered from one."""
        return range(1, len(self.hidden) + 1)


DEFAULTS = FederationSettings()


def _parse_hidden(text: str) -> tuple[tuple[int, ...], ...]:
    """`5,10x10` is two silos: one with a layer of 5 units, one with two layers of 10."""
    try:
        return tuple(tuple(map(int, silo.lower().split("x"))) for silo in text.split(","))
    except ValueError:
        raise SettingsError(
            f"hidden is {text!r}; give each silo's width, such as 5,10,15 or 20x20 for two layers"
        ) from None


def federation_settings(changes: Table, base: FederationSettings = DEFAULTS) -> FederationSettings:
    """`changes` has a TOML file's form, in which `hidden` may be text or a list."""
    if isinstance(hidden := changes.get("hidden"), str):
        changes = changes | {"hidden": _parse_hidden(hidden)}
    elif isinstance(hidden, list | tuple):
        changes = changes | {
            "hidden": [[silo] if isinstance(silo, int) else silo for silo in hidden]
        }
    return with_changes(base, changes)


def load_federation_settings(
    silos: int | None, config: Path | None, options: Table
) -> FederationSettings:
    """The defaults for so many silos, then the file, then the options by their dotted keys."""
    settings = federation_settings({"hidden": DEFAULTS.hidden[:1] * silos} if silos else {})
    settings = with_file(settings, config, lambda base, changes: federation_settings(changes, base))
    for setting, value in options.items():
        section, _, key = setting.rpartition(".")
        settings = federation_settings(
            {section: {key: value}} if section else {key: value}, settings
        )
    return settings
