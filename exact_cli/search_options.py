"""The options that describe a new search, whether it runs here or on BOINC."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from exact_boinc.studies.search.request import NewSearch
from exact_boinc.studies.search.search import Budget
from exact_cli import options
from exact_cli.data_options import Command, data_options, show_notes
from exact_core.assessment.metrics import imbalance_note, metric_for
from exact_core.data.examples import PreparedData
from exact_core.data.options import ReadOptions
from exact_core.evolution.presets import DEFAULT_PRESET, PRESETS, load_settings, overridden
from exact_core.files import read_file
from exact_core.formats.optimizer import read_optimizer
from exact_core.limits import MAX_MACS, MAX_WEIGHTS
from exact_core.transfer.start import fine_tuning, load_for, open_start

_SETTINGS = "max_weights", "max_macs", "metric"
_PASSED_ON = "source", "read_options", "name", "seed", "learn_from", "db"


@dataclass(frozen=True, kw_only=True)
class SearchRequest(NewSearch):
    read_options: ReadOptions
    db: str | None

    def prepare(self) -> PreparedData:
        images = load_for(self.start_from, self.source, self.read_options)
        show_notes(images)  # They may explain why the split is refused.
        data = images.prepare(self.settings.data.validation, self.settings.data.fraction)
        labels = data.pack.training.labels
        if self.settings.metric == "auto" and metric_for(labels) != "accuracy":
            click.echo(f"note: {imbalance_note(labels)}", err=True)
        return data


def search_options(command: Command) -> Command:
    """Gives a command DATA and these options, gathered in its argument `request`."""

    @click.argument("source", metavar="DATA")
    @options.name_option
    @click.option(
        "--preset",
        type=click.Choice(list(PRESETS)),
        default=DEFAULT_PRESET,
        show_default=True,
        help="The settings that --config starts from.",
    )
    @options.config_option
    @options.minutes_option
    @options.genomes_option
    @click.option(
        "--max-weights",
        type=click.IntRange(1, MAX_WEIGHTS),
        metavar="N",
        help="Consider no network with more weights.",
    )
    @click.option(
        "--max-macs",
        type=click.IntRange(1, MAX_MACS),
        metavar="N",
        help="Consider no network with more multiply-adds for an image.",
    )
    @click.option(
        "--learn-from",
        metavar="NAME",
        help="Begin with the structure and settings that did best in this earlier search.",
    )
    @click.option(
        "--start-from",
        metavar="MODEL",
        help="Begin with a trained network: a .model file, or timm/resnet18.a1_in1k.",
    )
    @options.metric_option
    @options.seed_option
    @options.optimizer_option
    @options.db_option
    @data_options
    @functools.wraps(command)
    def gather(*, preset: str, config: Path | None, optimizer: Path | None, **given: Any) -> Any:
        changes = {name: value for name in _SETTINGS if (value := given.pop(name))}
        settings, start = overridden(load_settings(preset, config), changes), None
        if name := given.pop("start_from"):
            start = open_start(name)
            settings = fine_tuning(settings, start)
            click.echo(f"Starting from {start.description}", err=True)
        request = SearchRequest(
            settings=settings,
            start_from=start,
            budget=Budget(given.pop("genomes"), given.pop("minutes")),
            optimizer=read_file(optimizer, read_optimizer) if optimizer else None,
            **{key: given.pop(key) for key in _PASSED_ON},
        )
        return command(request=request, **given)

    return gather
