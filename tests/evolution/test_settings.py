import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from exact_core.configuration import MAX_FILE_BYTES, dotted_keys
from exact_core.errors import SettingsError
from exact_core.evolution.presets import PRESETS, load_settings
from exact_core.evolution.settings import Settings
from exact_core.genome.genes import Shape
from exact_core.genome.recipe import ONLY_FOR_LAYERS, Plan
from tests.support.searches import stacks

MANUAL = (Path(__file__).parents[2] / "docs" / "search.md").read_text(encoding="utf-8")


@pytest.fixture
def load(tmp_path):
    def load(content, preset="paper"):
        path = tmp_path / "mine.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(preset, path)

    return load


def test_the_paper_presets_differ_in_the_simplex_alone():
    paper, fixed = load_settings("paper"), load_settings("paper-fixed")
    assert (paper.simplex.enabled, fixed.simplex.enabled) == (True, False)
    assert msgspec.structs.replace(fixed, preset="paper", simplex=paper.simplex) == paper
    assert (paper.population.size, paper.genomes, paper.data.validation) == (50, 12500, "test-half")
    assert paper.training.plan(Shape(1, 28, 28), 60_000) == Plan(epochs=50, keep="best-training")


def test_the_default_preset_evolves_layers_and_leaves_the_test_images_alone():
    fast = load_settings()
    assert (fast.data.validation, fast.layers.enabled) == ("training", True)


@pytest.mark.parametrize(
    "content", ["mutation.layer_width = 12", "training.last_factor = 4", "inheritance.norms = true"]
)
def test_a_setting_of_single_maps_asks_for_them(load, content):
    assert load(content, "fast") == stacks()
    with pytest.raises(SettingsError, match="has no effect on layers"):
        load(f"{content}\nlayers.enabled = true", "fast")
    with pytest.raises(SettingsError, match=r"turns needs layers, but .* asks for single maps"):
        load(f"{content}\ntraining.turns = true", "fast")


@pytest.mark.parametrize(
    ("shape", "images", "epochs", "shift"),
    [
        (Shape(1, 28, 28), 540_000, 1, 2),
        (Shape(1, 28, 28), 9000, 3, 2),
        (Shape(3, 64, 16), 3000, 10, 1),
        (Shape(1, 8, 8), 12, 30, 0),
    ],
)
def test_auto_values_suit_the_data_and_yield_to_numbers(load, shape, images, epochs, shift):
    plan = stacks().training.plan(shape, images)
    assert (plan.epochs, plan.shift) == (epochs, shift)
    plan = load("[training]\nepochs = 77\nshift = 3", "fast").training.plan(shape, images)
    assert (plan.epochs, plan.shift) == (77, 3)


def test_a_file_changes_what_it_names_and_nothing_else(load):
    loaded = msgspec.to_builtins(load("[mutation.weights]\nadd_node = 9", "fast"))
    expected = msgspec.to_builtins(stacks())
    expected["mutation"]["weights"]["add_node"] = 9
    assert loaded == expected


def test_a_file_from_notepad_reads_the_same(load):
    text = "# größer\n[population]\nsize = 7\n"
    assert load(text.replace("\n", "\r\n").encode("utf-8-sig")) == load(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[population]\nsise = 3", "no setting 'population.sise'; did you mean population.size?"),
        ("epochs = 3", "no setting 'epochs'; did you mean training.epochs?"),
        ("[Crossover]\nrate = 1", "no setting 'Crossover'; did you mean crossover?"),
        ("population = 3", "for population: Expected a table, got int"),
        ("population.size = 0", "for population.size: Expected int >= 1"),
        ("population.size = '5'", "for population.size: Expected int, got str"),
        ("crossover.rate = nan", "for crossover.rate: Expected float >= 0.0"),
        ("data.fraction = 0.5", "for data.fraction: Expected float < 0.5"),
        ("training.keep = 'best'", "choose from best-training, best-validation, last"),
        ("training.epochs = 'many'", "for training.epochs: "),
        ("simplex.initial.momentum = [0.6, 0.4]", "momentum must be [lowest, highest]"),
        ("simplex.relaxed.batch_size = [0, 9]", "simplex.relaxed: batch_size cannot be 0"),
        ("simplex.initial.momentum = 0.5", "for simplex.initial.momentum: Expected array"),
        ("hyperparameters.momentum = 0.5", "no effect while the simplex evolves them"),
        ("simplex = {enabled = false, sample = 3}", "no effect while simplex.enabled is false"),
        ("training.flip = 'auto'", "needs layers, but layers.enabled is false"),
        ("preset = 'fast'", "choose it with --preset"),
        ("\n[population\n", "not valid TOML: Expected ']' at the end of a table declaration"),
        ("genomes = 5".encode("utf-16"), "save it as UTF-8"),
        pytest.param("genomes = " + "[" * 9000, "not valid TOML", id="deep"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "over the limit", id="long"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(load, content, message):
    with pytest.raises(SettingsError, match=rf"mine\.toml: .*{re.escape(message)}"):
        load(content)


def test_a_missing_file_or_preset_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"gone\.toml: No such file"):
        load_settings("fast", tmp_path / "gone.toml")
    with pytest.raises(SettingsError, match=f"'quick'; choose from {', '.join(PRESETS)}"):
        load_settings("quick")


def test_the_manual_gives_every_setting_with_its_true_values():
    presets = [msgspec.to_builtins(load_settings(name)) for name in ("paper", "fast")]
    rows = re.findall(r"^\| `([a-z_.]+)` \| `(.+?)` \| `(.+?)` \|", MANUAL, re.MULTILINE)
    documented = set()
    for key, *values in rows:
        if key.startswith("simplex.initial."):
            places = [(presets[0], key), (presets[0], key.replace("initial", "relaxed"))]
        else:
            places = [(preset, key) for preset in presets]
        for (found, name), text in zip(places, values, strict=True):
            for part in name.split("."):
                found = found[part]
            assert msgspec.convert(tomllib.loads(f"value = {text}")["value"], type(found)) == found
            documented.add(name)
    keys = set(dotted_keys(msgspec.to_builtins(Settings())))
    documented |= {key for key in keys if "simplex" in key and key.endswith(ONLY_FOR_LAYERS)}
    assert keys - documented == {key.rpartition(".")[0] for key in keys} - {""} | {"preset"}
