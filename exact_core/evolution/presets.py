"""Named settings, and the user's TOML file on top of them."""

from operator import attrgetter
from pathlib import Path

import msgspec

from exact_core.configuration import Table, dotted_keys, with_changes, with_file
from exact_core.errors import SettingsError
from exact_core.evolution.operators.stacks import STACK_PRESET
from exact_core.evolution.settings import Settings
from exact_core.genome.recipe import LAYER_HYPERPARAMETERS, ONLY_FOR_LAYERS, ONLY_FOR_SINGLE_MAPS

DEFAULT_PRESET = "fast"

# Each preset is what it changes in the defaults, in the form of a user's file.
PRESETS: dict[str, Table] = {
    "fast": {
        "genomes": 30,
        "genomes_per_worker": 15,
        "metric": "auto",
        "data": {"validation": "training", "fraction": 0.1},
        "population": {"size": 4, "tournament": 8},
        "layers": {"enabled": True},
        "mutation": {"count": 1},
        "crossover": {"rate": 0.1},
        "simplex": {"enabled": False},
        "hyperparameters": msgspec.to_builtins(LAYER_HYPERPARAMETERS),
        "training": {
            "epochs": "auto",
            "keep": "last",
            "anneal": True,
            **dict.fromkeys(("shift", "flip", "turns", "brightness", "erase"), "auto"),
        },
    },
    "paper": {},
    "paper-fixed": {"simplex": {"enabled": False}},
}

_IN_EVERY_PRESET: Table = {"replicas": 1, "data": {"hidden": 0.75}}

_UNUSED_BY_LAYERS: Table = {
    **dict.fromkeys(("momentum_delta", "learning_rate_delta", "weight_decay_delta"), (1, 1)),
    **dict.fromkeys(("velocity_reset", "input_dropout", "hidden_dropout"), (0, 0)),
}
# What turning the simplex on means for layers: it begins near the recipe of `fast`.
LAYER_SIMPLEX: Table = {
    "start_after": 8,
    "initial": {
        **_UNUSED_BY_LAYERS,
        "momentum": (0.85, 0.95),
        "learning_rate": (0.03, 0.07),
        "weight_decay": (0.0001, 0.0004),
        "batch_size": (48, 96),
        "batch_norm_alpha": (0.05, 0.2),
        "muon_factor": (0.6, 1.2),
        "muon_momentum": (0.6, 0.9),
        "label_smoothing": (0.05, 0.2),
    },
    "relaxed": {
        **_UNUSED_BY_LAYERS,
        "muon_factor": (0.05, 10),
        "muon_momentum": (0, 0.99),
        "label_smoothing": (0, 0.5),
    },
}

_RANGES = "initial", "relaxed"
# Settings that mean something for one kind of network only, by the start of their names.
_FOR_SINGLE_MAPS = (
    *("mutation.weights", "mutation.layer", "mutation.pool_every", "mutation.resize_step"),
    *("mutation.add_node_edges", "crossover.fitter_parent_rate", "crossover.other_parent_rate"),
    *("inheritance.", "hyperparameters.input_dropout", "hyperparameters.hidden_dropout"),
    *("training.lengthen_every", "training.hopeless", "training.last_"),
    *(f"simplex.{ranges}.{name}" for ranges in _RANGES for name in ONLY_FOR_SINGLE_MAPS),
)
_FOR_LAYERS = (
    *("layers.width", "layers.brood", "layers.weights", "hyperparameters.muon_"),
    *("hyperparameters.label_smoothing", "training.turns", "training.brightness", "training.erase"),
    *(f"simplex.{ranges}.{name}" for ranges in _RANGES for name in ONLY_FOR_LAYERS),
)


def load_settings(preset: str = DEFAULT_PRESET, config: Path | None = None) -> Settings:
    if preset not in PRESETS:
        raise SettingsError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    common = with_changes(Settings(preset=preset), _IN_EVERY_PRESET)
    return with_file(with_changes(common, PRESETS[preset]), config, overridden)


def overridden(settings: Settings, changes: Table) -> Settings:
    """The user's changes, of which none may be without effect. Epochs given hold for every job.

    A setting that only single maps have asks for them, so older files mean what they always did.
    """
    if "preset" in changes:
        raise SettingsError("the preset is not a setting; choose it with --preset")
    changed = with_changes(settings, changes)
    keys = list(dotted_keys(changes))
    for_maps = [key for key in keys if key.startswith(_FOR_SINGLE_MAPS)]
    if changed.layers.enabled and for_maps and "layers.enabled" in keys:
        raise SettingsError(f"{for_maps[0]} has no effect on layers")
    if settings.layers.enabled and (for_maps or not changed.layers.enabled):
        changed = with_changes(with_changes(settings, STACK_PRESET), changes)
    if not changed.layers.enabled:
        _refuse_layer_settings(changed, keys, for_maps)
    elif changed.simplex.enabled and not (settings.simplex.enabled and settings.layers.enabled):
        changed = with_changes(with_changes(settings, {"simplex": LAYER_SIMPLEX}), changes)
    training = changes.get("training", {})
    if isinstance(training.get("epochs"), int) and "last_factor" not in training:
        changed = with_changes(changed, {"training": {"last_factor": 1}})
    if changed.simplex.enabled and changes.get("hyperparameters"):
        raise SettingsError(
            "[hyperparameters] has no effect while the simplex evolves them; "
            "set simplex.enabled = false, or change simplex.initial"
        )
    if not changed.simplex.enabled and changes.get("simplex", {}).keys() - {"enabled"}:
        raise SettingsError("[simplex] has no effect while simplex.enabled is false")
    return changed


def _refuse_layer_settings(settings: Settings, keys: list[str], for_maps: list[str]) -> None:
    for_layers = [
        key
        for key in keys
        if key.startswith(_FOR_LAYERS) and attrgetter(key)(settings) != attrgetter(key)(Settings())
    ]
    if settings.training.flip == "auto":
        for_layers.append('training.flip = "auto"')
    if for_layers:
        reason = f"{for_maps[0]} asks for single maps" if for_maps else "layers.enabled is false"
        raise SettingsError(f"{for_layers[0]} needs layers, but {reason}")
