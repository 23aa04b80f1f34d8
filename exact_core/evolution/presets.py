"""Named settings, and the user's TOML file on top of them."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from exact_core.errors import ExactError
from exact_core.evolution.settings import OperatorWeights, Settings

Table = dict[str, Any]

DEFAULT_PRESET = "fast"
_MAX_FILE_BYTES = 1 << 20

# Each preset is what it changes in the defaults, in the form of a user's file.
PRESETS: dict[str, Table] = {
    "fast": {
        "genomes": 40,
        "data": {"validation": "training", "fraction": 0.1},
        "population": {"size": 3, "tournament": 3},
        "mutation": {
            "count": 6,
            "weights": dict.fromkeys(OperatorWeights.__struct_fields__, 0) | {"add_feature": 1},
        },
        "crossover": {"rate": 0},
        "inheritance": {"norms": True},
        "simplex": {"enabled": False},
        "hyperparameters": {
            "momentum": 0.9,
            "learning_rate": 0.02,
            "weight_decay": 0.00002,
            "velocity_reset": 0,
            "batch_size": 32,
        },
        "training": {
            "epochs": 1,
            "images_per_epoch": 20_000,
            "keep": "last",
            "anneal": True,
            "shift": 2,
        },
    },
    "paper": {},
    "paper-fixed": {"simplex": {"enabled": False}},
}


class SettingsError(ExactError):
    """A preset, key or value is not one that a search has."""


def load_settings(preset: str = DEFAULT_PRESET, config: Path | None = None) -> Settings:
    if preset not in PRESETS:
        raise SettingsError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    settings = overridden(Settings(preset=preset), PRESETS[preset])
    if config is None:
        return settings
    try:
        return overridden(settings, _read_toml(config))
    except SettingsError as error:
        raise SettingsError(f"{config}: {error}") from None


def overridden(settings: Settings, changes: Table) -> Settings:
    """`changes` has a TOML file's form; what it leaves out stays as it is."""
    if "preset" in changes:
        raise SettingsError("the preset is not a setting; choose it with --preset")
    try:
        changed = msgspec.convert(_merged(msgspec.to_builtins(settings), changes), Settings)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        problem = problem.replace("`object`", "a table").replace("`", "")
        raise SettingsError(f"wrong value for {place.rstrip('`')}: {problem}") from None
    if changed.simplex.enabled and changes.get("hyperparameters"):
        raise SettingsError(
            "[hyperparameters] has no effect while the simplex evolves them; "
            "set simplex.enabled = false, or change simplex.initial"
        )
    return changed


def _read_toml(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise SettingsError(f"the file is over the limit of {_MAX_FILE_BYTES:,} bytes")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise SettingsError(error.strerror) from None
    except UnicodeError:
        raise SettingsError("the file is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"not valid TOML: {error}") from None


def _merged(base: Table, changes: Table, prefix: str = "") -> Table:
    merged = dict(base)
    for key, value in changes.items():
        if key not in base:
            raise SettingsError(f"there is no setting {prefix + key!r}{_suggestion(prefix, key)}")
        both_tables = isinstance(base[key], dict) and isinstance(value, dict)
        merged[key] = _merged(base[key], value, f"{prefix}{key}.") if both_tables else value
    return merged


def _suggestion(prefix: str, key: str) -> str:
    known = _keys(msgspec.to_builtins(Settings()))
    misplaced = [name for name in known if name.rpartition(".")[2] == key]
    close = misplaced or difflib.get_close_matches((prefix + key).lower(), known, n=1)
    return f"; did you mean {min(close, key=len)}?" if close else ""


def _keys(table: Table) -> list[str]:
    """The dotted names of all settings and sections."""
    keys = list(table)
    for section, content in table.items():
        if isinstance(content, dict):
            keys += (f"{section}.{key}" for key in _keys(content))
    return keys
