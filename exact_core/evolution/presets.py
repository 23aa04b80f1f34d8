"""Named settings, and the user's TOML file on top of them."""

from pathlib import Path

from exact_core.configuration import Table, with_changes, with_file
from exact_core.errors import SettingsError
from exact_core.evolution.settings import OperatorWeights, Settings

DEFAULT_PRESET = "fast"

# Each preset is what it changes in the defaults, in the form of a user's file.
PRESETS: dict[str, Table] = {
    "fast": {
        "genomes": 30,
        "genomes_per_worker": 15,
        "data": {"validation": "training", "fraction": 0.1},
        "population": {"size": 4, "tournament": 8},
        "mutation": {
            "count": 2,
            "layers": 11,
            "layer_width": 12,
            "layer_filter": 3,
            "layer_edges": 256,
            "layer_share": 0.25,
            "pool_every": 2,
            "weights": {
                **dict.fromkeys(OperatorWeights.__struct_fields__, 0.5),
                "add_layers": 300,
                "widen_layer": 70,
                "add_layer": 10,
                "prune_layer": 10,
                "enable_edge": 0,  # It would bring back the edges that `add_layers` removes.
            },
        },
        "crossover": {"rate": 0.05, "other_parent_rate": 1},
        "inheritance": {"norms": True, "preserve": True},
        "simplex": {"enabled": False},
        "hyperparameters": {
            "momentum": 0.9,
            "momentum_delta": 1,
            "learning_rate": 0.1,
            "learning_rate_delta": 1,
            "weight_decay": 0.0003,
            "weight_decay_delta": 1,
            "velocity_reset": 0,
            "batch_size": 64,
        },
        "training": {
            "epochs": "auto",
            "lengthen_every": 3,
            "images_per_epoch": 30_000,
            "keep": "last",
            "anneal": True,
            "shift": "auto",
            "hopeless": 3,
            "last_share": 0.6,
            "last_factor": 4,
        },
    },
    "paper": {},
    "paper-fixed": {"simplex": {"enabled": False}},
}


def load_settings(preset: str = DEFAULT_PRESET, config: Path | None = None) -> Settings:
    if preset not in PRESETS:
        raise SettingsError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    return with_file(with_changes(Settings(preset=preset), PRESETS[preset]), config, overridden)


def overridden(settings: Settings, changes: Table) -> Settings:
    """The user's changes, of which none may be without effect. Epochs given hold for every job."""
    if "preset" in changes:
        raise SettingsError("the preset is not a setting; choose it with --preset")
    changed = with_changes(settings, changes)
    training = changes.get("training", {})
    if isinstance(training.get("epochs"), int) and "last_factor" not in training:
        changed = with_changes(changed, {"training": {"last_factor": 1}})
    if changed.hyperparameters.label_smoothing:
        raise SettingsError("label_smoothing needs a network of layers")
    if changed.simplex.enabled and changes.get("hyperparameters"):
        raise SettingsError(
            "[hyperparameters] has no effect while the simplex evolves them; "
            "set simplex.enabled = false, or change simplex.initial"
        )
    if not changed.simplex.enabled and changes.get("simplex", {}).keys() - {"enabled"}:
        raise SettingsError("[simplex] has no effect while simplex.enabled is false")
    return changed
