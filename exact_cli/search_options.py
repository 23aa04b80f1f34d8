"""The options that describe a new search, whether it runs here or on BOINC."""

import functools
from pathlib import Path
from typing import Any

import click

from exact_boinc.studies.search.request import SearchRequest
from exact_cli import options
from exact_cli.data_options import Command, data_options, show_notes
from exact_core.configuration import Table, read_toml
from exact_core.data.dataset import ImageSet
from exact_core.data.options import ReadOptions
from exact_core.errors import SettingsError
from exact_core.files import read_file
from exact_core.formats.optimizer import read_optimizer, write_optimizer
from exact_core.limits import MAX_MACS, MAX_WEIGHTS
from exact_core.search.budget import Budget
from exact_core.search.presets import DEFAULT_PRESET, load_settings, preset_names
from exact_core.transfer.hub import PRETRAINED
from exact_core.transfer.start import load_for, open_start

_SETTINGS = "max_weights", "max_macs", "metric"
_PASSED_ON = "source", "name", "seed", "learn_from"


def read_images(request: SearchRequest, options: ReadOptions) -> ImageSet:
    images = load_for(request.start_from, request.source, options)
    show_notes(images)
    return images


def search_options(command: Command) -> Command:
    """Gives a command DATA and these options, most of them gathered in its `request`."""

    @click.argument("source", metavar="DATA")
    @options.name_option
    @click.option(
        "--preset",
        type=click.Choice(preset_names()),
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
        help="Begin with a trained network: a .model or .safetensors file, or one of "
        + ", ".join(it.name for it in PRETRAINED)
        + ".",
    )
    @options.metric_option
    @options.seed_option
    @options.optimizer_option
    @options.db_option
    @data_options
    @functools.wraps(command)
    def gather(*, preset: str, config: Path | None, optimizer: Path | None, **given: Any) -> Any:
        changes = {name: value for name in _SETTINGS if (value := given.pop(name))}
        start = given.pop("start_from")
        request = SearchRequest(
            preset=preset,
            changes=read_changes(config, preset) | changes,
            budget=Budget(given.pop("genomes"), given.pop("minutes")),
            start_from=open_start(start) if start else None,
            optimizer=write_optimizer(read_file(optimizer, read_optimizer)) if optimizer else None,
            **{key: given.pop(key) for key in _PASSED_ON},
        )
        request.settings()  # A wrong one is better known before the data is read.
        if request.start_from:
            click.echo(f"Starting from {request.start_from.description}", err=True)
        return command(request=request, **given)

    return gather


def read_changes(config: Path | None, preset: str) -> Table:
    """Reads a --config file, and names it in any error."""
    try:
        changes = read_toml(config) if config else {}
        load_settings(preset, changes)
    except SettingsError as error:
        raise SettingsError(f"{config}: {error}") from None
    return changes
