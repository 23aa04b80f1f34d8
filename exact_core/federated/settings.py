"""What a user can set about a federation. docs/federation.md and optimizer.md list the keys."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from exact_core import limits
from exact_core.configuration import Table, with_changes, with_file
from exact_core.errors import SettingsError
from exact_core.federated.aggregation_rules import RULES
from exact_core.genome.recipe import Seed
from exact_core.kernel.perceptron import MAX_HIDDEN_LAYERS
from exact_core.optimizer import Inputs, Scale

MAX_SILOS = 1000
MAX_ROUNDS = 100_000
MAX_STEPS = 100_000
MAX_WIDTH = 100_000
# Such an episode has no checkpoint within it.
_LONGEST_WHOLE_EPISODE = 1000

SiloNumber = Annotated[int, Meta(ge=1, le=MAX_SILOS)]
RoundNumber = Annotated[int, Meta(ge=1, le=MAX_ROUNDS)]
Steps = Annotated[int, Meta(ge=2, le=MAX_STEPS)]
Width = Annotated[int, Meta(ge=1, le=MAX_WIDTH)]
Hidden = Annotated[tuple[Width, ...], Meta(max_length=MAX_HIDDEN_LAYERS)]
Share = Literal["optimizer", "model"]
MetaLoss = Literal["training", "held-out"]
Epsilon = Annotated[float, Meta(ge=0.01, le=100)]
Delta = Annotated[float, Meta(ge=1e-15, le=0.01)]

_Episodes = Annotated[int, Meta(ge=1, le=1_000_000)]
_Rows = Annotated[int, Meta(ge=1, le=limits.MAX_EXAMPLES)]


class MetaTraining(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a silo's meta-training in one round.

    An episode trains a fresh model for `horizon` steps. Only the paper's LSTM has `unroll` and
    `patience`.
    """

    episodes: _Episodes = 6
    horizon: Steps = 50
    unroll: Annotated[int, Meta(ge=1, le=1000)] = 20
    sampled_coordinates: Annotated[int, Meta(ge=0, le=limits.MAX_WEIGHTS)] = 4096
    meta_rate: Annotated[float, Meta(gt=0, le=10)] = 0.05
    patience: _Episodes = 5
    batch_size: Annotated[int, Meta(ge=1, le=4096)] = 64
    activation: Literal["sigmoid", "relu"] = "sigmoid"
    initial_deviation: Annotated[float, Meta(gt=0, le=100)] = 0.1
    meta_loss: MetaLoss = "held-out"


class ModelTraining(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a silo's round on a shared model. Those left at None follow the model."""

    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)] | None = None
    batch_size: Annotated[int, Meta(ge=1, le=limits.MAX_BATCH_SIZE)] = 64
    learning_rate: Annotated[float, Meta(gt=0, le=100)] | None = None
    server_momentum: Annotated[float, Meta(ge=0, le=0.99)] | None = None
    penalty: Annotated[float, Meta(ge=0, le=1e9)] = 9.0
    tuning: bool | None = None


class Privacy(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of differential privacy. Without `epsilon` no noise is added."""

    epsilon: Epsilon | None = None
    delta: Delta = 1e-5
    clip: Annotated[float, Meta(ge=1e-3, le=1e3)] = 3.5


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
    tuning_seeds: Annotated[int, Meta(ge=1, le=1000)] = 4
    steps: Steps | None = None
    fine_tune_episodes: Annotated[int, Meta(ge=0, le=1_000_000)] = 0


class FederationSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All settings of a federation. `hidden` holds each silo's widths of hidden layers."""

    hidden: Annotated[tuple[Hidden, ...], Meta(min_length=1, max_length=MAX_SILOS)] = ((20,),) * 5
    names: tuple[Annotated[str, Meta(min_length=1, max_length=100)], ...] = ()
    share: Share = "optimizer"
    rounds: RoundNumber = 10
    aggregate: str = "fedavg"
    seed: Seed = 0
    inputs: Inputs = "adamw"
    scale: Scale = 0.1
    training: MetaTraining = MetaTraining()
    model: ModelTraining = ModelTraining()
    privacy: Privacy = Privacy()
    split: Split = Split()
    evaluation: Evaluation = Evaluation()

    def __post_init__(self) -> None:
        if self.aggregate not in RULES:
            raise ValueError(
                f"wrong value for aggregate: {self.aggregate!r}; choose from {', '.join(RULES)}"
            )

    @property
    def silos(self) -> range:
        """The silos' numbers, which count from one."""
        return range(1, len(self.hidden) + 1)

    def name_of(self, silo: int) -> str:
        return self.names[silo - 1] if self.names else f"silo {silo}"

    def check(self) -> None:
        """Raise `SettingsError` if the settings contradict each other."""
        if self.names and not len(self.hidden) == len(self.names) == len(set(self.names)):
            raise SettingsError(f"names must list {len(self.hidden)} different names, one a silo")
        if not all(name.isprintable() for name in self.names):
            raise SettingsError("a silo's name must be printable text")
        if self.aggregate == "median" and len(self.hidden) < 3:
            raise SettingsError("the median needs three silos or more; of two it is their mean")
        if self.share == "model":
            if len(set(self.hidden)) > 1:
                raise SettingsError("a shared model has one shape; give every silo the same hidden")
            if RULES[self.aggregate].personalise:
                usable = (name for name, rule in RULES.items() if not rule.personalise)
                raise SettingsError(
                    f"{self.aggregate} needs an optimizer's probe curves; "
                    f"a shared model is aggregated by {' or by '.join(usable)}"
                )
        elif self.privacy.epsilon:
            raise SettingsError("only a model can be trained with an epsilon; add --share model")
        elif self.inputs == "adamw" and self.training.horizon > _LONGEST_WHOLE_EPISODE:
            raise SettingsError(f"training.horizon is at most {_LONGEST_WHOLE_EPISODE:,}")
        elif not all(self.hidden):
            raise SettingsError("an optimizer learns on hidden layers, so no width can be 0")


# The paper's own form, as the options that give it.
PAPER: Table = {"inputs": "log-sign", "training.meta_loss": "training"}
_PAPERS_TRAINING = MetaTraining(
    episodes=14,
    horizon=100,
    sampled_coordinates=512,
    meta_rate=0.003,
    batch_size=128,
    initial_deviation=0.01,
)


def default_settings(share: object = None, inputs: object = "adamw") -> FederationSettings:
    """Return the defaults, which depend on what is shared and on the form of optimizer."""
    if share == "model":
        return FederationSettings(share="model", hidden=((),) * 5, rounds=20)
    if inputs == "adamw":
        return FederationSettings()
    return FederationSettings(rounds=5, aggregate="pearson", training=_PAPERS_TRAINING)


def _parse_hidden(text: str) -> tuple[tuple[int, ...], ...]:
    """Parse the widths: `5,10x10` is one silo with 5 units, and one with two layers of 10."""
    try:
        return tuple(tuple(map(int, silo.lower().split("x"))) for silo in text.split(","))
    except ValueError:
        raise SettingsError(
            f"hidden is {text!r}; give each silo's width, such as 5,10,15 or 20x20 for two layers"
        ) from None


def federation_settings(
    changes: Table, base: FederationSettings | None = None
) -> FederationSettings:
    """Return `base`, or else the defaults, with `changes` applied.

    `changes` has a TOML file's form, in which `hidden` may be text or a list.
    """
    if isinstance(hidden := changes.get("hidden"), str):
        hidden = _parse_hidden(hidden)
    if isinstance(hidden, list | tuple):
        silos = ([silo] if isinstance(silo, int) else silo for silo in hidden)
        changes = changes | {"hidden": [() if silo in ([0], (0,)) else silo for silo in silos]}
    if isinstance(names := changes.get("names"), str):
        changes = changes | {"names": [name.strip() for name in names.split(",")]}
    base = base or default_settings(changes.get("share"), changes.get("inputs", "adamw"))
    return with_changes(base, changes)


def load_federation_settings(
    silos: int | None, config: Path | None, options: Table
) -> FederationSettings:
    """Return the defaults for so many silos, overridden by the file and then by the options.

    The options have dotted keys.
    """

    def laid_over(base: FederationSettings) -> FederationSettings:
        settings = federation_settings({"hidden": base.hidden[:1] * silos} if silos else {}, base)
        settings = with_file(settings, config, lambda it, table: federation_settings(table, it))
        for setting, value in options.items():
            section, _, key = setting.rpartition(".")
            change = {section: {key: value}} if section else {key: value}
            settings = federation_settings(change, settings)
        return settings

    asked = laid_over(default_settings())
    settings = laid_over(defaults := default_settings(asked.share, asked.inputs))
    if settings.share == "model":
        count = len(settings.names) or silos or len(defaults.hidden)
        if len(settings.hidden) == 1 or (settings.names and not any(settings.hidden)):
            settings = federation_settings({"hidden": settings.hidden[:1] * count}, settings)
    settings.check()
    return settings
