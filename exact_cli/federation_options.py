"""The options that describe a new federation, whether it runs here or on BOINC."""

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import click

from exact_cli import options
from exact_cli.data_options import Command, ungrouped_data_options
from exact_core.data.options import ReadOptions
from exact_core.federated.federation import FederationData
from exact_core.federated.settings import (
    DEFAULTS,
    Aggregate,
    FederationSettings,
    load_federation_settings,
)

# Each option by the setting that it overrides.
_SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "hidden": (
        "hidden",
        {
            "metavar": "5,10,20x20",
            "help": "The hidden layers of each silo's model, and so the number of silos.  "
            "[default: 20, for five silos or one for each file]",
        },
    ),
    "rounds": (
        "rounds",
        {"type": int, "metavar": "R", "help": f"[default: {DEFAULTS.rounds}]"},
    ),
    "episodes": (
        "training.episodes",
        {
            "type": int,
            "metavar": "E",
            "help": f"For each silo and round.  [default: {DEFAULTS.training.episodes}]",
        },
    ),
    "aggregate": (
        "aggregate",
        {"type": click.Choice(get_args(Aggregate)), "help": f"[default: {DEFAULTS.aggregate}]"},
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


@dataclass(frozen=True, kw_only=True)
class FederationRequest:
    sources: tuple[str, ...]
    read_options: ReadOptions
    config: Path | None
    overrides: dict[str, Any]
    name: str | None
    db: str | None

    def settings(self, sites: int) -> FederationSettings:
        """`sites` silos bring their own data. Of several sources, each is a silo too."""
        silos = len(self.sources) + sites if len(self.sources) > 1 else None
        return load_federation_settings(silos, self.config, self.overrides)

    def prepare(self, settings: FederationSettings, private: Collection[int]) -> FederationData:
        from exact_core.federated.silos import make_federation_data

        data = make_federation_data(self.sources, settings, self.read_options, private)
        show_notes(data.notes)
        return data

    @property
    def source(self) -> str:
        first, *others = self.sources
        return f"{first} and {len(others)} more" if others else first


def federation_options(command: Command) -> Command:
    """Gives a command DATA and these options, gathered in its argument `request`."""

    @options.db_option
    @ungrouped_data_options
    @functools.wraps(command)
    def gather(**given: Any) -> Any:
        overrides = {setting: given.pop(name) for name, (setting, _) in _SETTINGS.items()}
        request = FederationRequest(
            overrides={key: value for key, value in overrides.items() if value is not None},
            **{key: given.pop(key) for key in ("sources", "read_options", "config", "name", "db")},
        )
        return command(request=request, **given)

    decorated: Command = options.config_option(gather)
    for name, (_, details) in reversed(_SETTINGS.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", **details)(decorated)
    sources = click.argument("sources", metavar="DATA...", nargs=-1, required=True)
    return sources(options.name_option(decorated))


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"note: {note}", err=True)
