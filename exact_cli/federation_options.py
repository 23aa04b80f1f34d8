"""The options that describe a new federation, whether it runs here or on BOINC."""

import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import click

from exact_cli import options
from exact_cli.data_options import Command, data_options
from exact_core.configuration import Table, with_changes, with_file
from exact_core.data.options import ReadOptions
from exact_core.federated.federation import FederationData
from exact_core.federated.settings import Aggregate, FederationSettings, federation_settings

_DEFAULTS = FederationSettings()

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
        {"type": int, "metavar": "R", "help": f"[default: {_DEFAULTS.rounds}]"},
    ),
    "episodes": (
        "training.episodes",
        {
            "type": int,
            "metavar": "E",
            "help": f"For each silo and round.  [default: {_DEFAULTS.training.episodes}]",
        },
    ),
    "aggregate": (
        "aggregate",
        {"type": click.Choice(get_args(Aggregate)), "help": f"[default: {_DEFAULTS.aggregate}]"},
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
        """The defaults, then the file, then the options. `sites` silos bring their own data."""
        settings = _DEFAULTS
        if len(self.sources) > 1:
            one_each = _DEFAULTS.hidden[:1] * (len(self.sources) + sites)
            settings = with_changes(settings, {"hidden": one_each})
        settings = with_file(settings, self.config, _with_changes)
        for setting, value in self.overrides.items():
            section, _, key = setting.rpartition(".")
            settings = _with_changes(settings, {section: {key: value}} if section else {key: value})
        return settings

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
    @data_options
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


def _with_changes(settings: FederationSettings, changes: Table) -> FederationSettings:
    if "hidden" in changes:
        changes = changes | {"hidden": federation_settings({"hidden": changes["hidden"]}).hidden}
    return with_changes(settings, changes)
