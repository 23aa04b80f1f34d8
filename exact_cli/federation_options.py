"""The options that describe a new federation, whether it runs here or on BOINC."""

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import click

from exact_cli import options
from exact_cli.data_options import Command, data_options
from exact_core.data.options import ReadOptions
from exact_core.federated.aggregation_rules import RULES
from exact_core.federated.federation import FederationData
from exact_core.federated.settings import (
    PAPER,
    FederationSettings,
    Share,
    default_settings,
    load_federation_settings,
)
from exact_core.files import read_file
from exact_core.formats.model import read_model

_OPTIMIZER, _MODEL = default_settings("optimizer"), default_settings("model")

# Each option by the setting that it overrides.
_SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "share": (
        "share",
        {
            "type": click.Choice(get_args(Share)),
            "help": "What the silos train together.  [default: optimizer]",
        },
    ),
    "epsilon": (
        "privacy.epsilon",
        {"type": float, "metavar": "E", "help": "Train a shared model with differential privacy."},
    ),
    "names": ("names", {"metavar": "A,B,C", "help": "The sites' names.  [default: by their data]"}),
    "hidden": (
        "hidden",
        {
            "metavar": "5,10,20x20",
            "help": "The hidden layers of each silo's model, and so the number of silos.  "
            "[default: 20 for an optimizer and 0 for a model, in five silos or one for each file]",
        },
    ),
    "rounds": (
        "rounds",
        {
            "type": int,
            "metavar": "R",
            "help": f"[default: {_OPTIMIZER.rounds}, or {_MODEL.rounds} for a model]",
        },
    ),
    "episodes": (
        "training.episodes",
        {
            "type": int,
            "metavar": "E",
            "help": f"For each silo and round.  [default: {_OPTIMIZER.training.episodes}]",
        },
    ),
    "aggregate": (
        "aggregate",
        {
            "type": click.Choice(list(RULES)),
            "help": f"[default: {_MODEL.aggregate}, or pearson for the paper's optimizer]",
        },
    ),
    "split": (
        "split.kind",
        {"type": click.Choice(["even", "label-skewed"]), "help": "How DATA is dealt to the silos."},
    ),
    "silo_column": (
        "split.column",
        {"metavar": "COLUMN", "help": "A table's column that says which silo a row belongs to."},
    ),
    "seed": ("seed", {"type": int, "metavar": "S", "help": "Decides every random draw."}),
}
_OWN_ARGUMENTS = "sources", "read_options", "config", "schema", "start_from", "name", "db"


@dataclass(frozen=True, kw_only=True)
class FederationRequest:
    sources: tuple[str, ...]
    read_options: ReadOptions
    config: Path | None
    schema: Path | None
    start_from: Path | None
    overrides: dict[str, Any]
    name: str | None
    db: str | None

    def settings(self, sites: int) -> FederationSettings:
        """Return the settings, with a silo for each of the `sites` and each of several sources."""
        silos = None if len(self.sources) == 1 else len(self.sources) + sites
        settings = load_federation_settings(silos, self.config, self.overrides)
        if settings.share == "model" and len(self.sources) == 1 and not settings.names:
            from exact_core.federated.sources import count_silos

            # With sites of their own, or a column that names them, five would be a guess.
            public = count_silos(self.sources[0], self.read_options, settings.split.column)
            if public or sites:
                return load_federation_settings((public or 1) + sites, self.config, self.overrides)
        return settings

    def prepare(self, settings: FederationSettings, private: Collection[int]) -> FederationData:
        from exact_core.federated.silos import make_federation_data
        from exact_core.federated.tables.schema_file import load_schema

        data = make_federation_data(
            self.sources,
            settings,
            self.read_options,
            private,
            table=load_schema(self.schema) if self.schema else None,
            start=read_file(self.start_from, read_model) if self.start_from else None,
        )
        show_notes(data.notes)
        return data

    @property
    def source(self) -> str:
        first, *others = self.sources or [str(self.schema or self.start_from)]
        return f"{first} and {len(others)} more" if others else first


def federation_options(command: Command) -> Command:
    """Give a command DATA and these options, gathered in its argument `request`."""

    @click.option(
        "--schema", type=options.EXISTING_FILE, help="The tables' agreed columns, as a TOML file."
    )
    @click.option(
        "--start-from",
        type=options.EXISTING_FILE,
        metavar="MODEL",
        help="A network from a search, for a shared model of images.",
    )
    @click.option(
        "--preset",
        type=click.Choice(["paper"]),
        help="The optimizer in the paper's own form, with its Pearson mixing.",
    )
    @options.db_option
    @data_options
    @functools.wraps(command)
    def gather(**given: Any) -> Any:
        overrides = {setting: given.pop(name) for name, (setting, _) in _SETTINGS.items()}
        preset = PAPER if given.pop("preset") else {}
        request = FederationRequest(
            overrides=preset
            | {key: value for key, value in overrides.items() if value is not None},
            **{key: given.pop(key) for key in _OWN_ARGUMENTS},
        )
        return command(request=request, **given)

    decorated: Command = options.config_option(gather)
    for name, (_, details) in reversed(_SETTINGS.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", **details)(decorated)
    sources = click.argument("sources", metavar="DATA...", nargs=-1)
    return sources(options.name_option(decorated))


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"note: {note}", err=True)
