"""Every key that c736d69 reads from a --config file."""

from pathlib import Path

import pytest

from tests.released.studies import exported, rows, status
from tests.support.cli import exact

pytestmark = pytest.mark.usefixtures("inputs")

HYPERPARAMETERS = {
    "momentum": 0.75,
    "momentum_delta": 0.5,
    "learning_rate": 0.03125,
    "learning_rate_delta": 0.875,
    "weight_decay": 0.001,
    "weight_decay_delta": 0.25,
    "velocity_reset": 77,
    "input_dropout": 0.0625,
    "hidden_dropout": 0.125,
    "batch_size": 17,
    "batch_norm_alpha": 0.375,
}
SEARCH = """\
genomes = 4
genomes_per_worker = 5
max_weights = 2000
max_macs = 50000
kept_ancestors = 1
data = {{ validation = "training", fraction = 0.25 }}
population = {{ size = 2, tournament = 2 }}
crossover = {{ rate = 0.3, fitter_parent_rate = 0.9, other_parent_rate = 0.4 }}
inheritance = {{ weights = true, norms = true, preserve = true }}
[mutation]
count = 2
resize_step = 1
add_node_edges = 2
layers = 2
layer_width = 2
layer_filter = 3
layer_edges = 8
layer_share = 0.5
pool_every = 2
[mutation.weights]
disable_edge = 1
enable_edge = 1
split_edge = 1
add_edge = 1
resize = 1
resize_x = 1
resize_y = 1
add_node = 1
add_layers = 1
widen_layer = 1
add_layer = 1
prune_layer = 1
split_node = 1
merge_nodes = 1
disable_node = 1
enable_node = 1
switch_pooling = 1
[training]
epochs = {epochs}
lengthen_every = 2
images_per_epoch = 60
keep = "{keep}"
anneal = true
shift = {shift}
flip = true
hopeless = 100
last_share = 0.2
last_factor = 2
"""
FIXED = "".join(f"{name} = {value}\n" for name, value in HYPERPARAMETERS.items())
RANGES = "".join(f"{name} = [{value}, {value}]\n" for name, value in HYPERPARAMETERS.items())
SIMPLEX = f"""\
[simplex]
enabled = true
start_after = 2
sample = 2
line_length = 1.5
line_offset = 0.25
[simplex.initial]
{RANGES}[simplex.relaxed]
{RANGES}"""
NO_SIMPLEX = f"[simplex]\nenabled = false\n[hyperparameters]\n{FIXED}"

FEDERATION = """\
hidden = [2, [3, 2]]
rounds = 1
aggregate = "fedavg"
seed = 5
inputs = "{inputs}"
scale = 0.05
[training]
episodes = 2
horizon = 6
unroll = 3
sampled_coordinates = 8
meta_rate = 0.01
patience = 2
batch_size = 8
activation = "{activation}"
initial_deviation = 0.3
[evaluation]
seeds = 1
tuning_seeds = 1
steps = 4
fine_tune_episodes = 1
[split]
silo_rows = 12
probe_rows = 20
holdout_share = 0.3
drugs = 10
dominant_share = 0.8
{split}
"""


@pytest.mark.parametrize(
    ("training", "rest"),
    [
        ({"epochs": 2, "keep": "best-training", "shift": 1}, SIMPLEX),
        ({"epochs": 1, "keep": "best-validation", "shift": 0}, NO_SIMPLEX),
        ({"epochs": '"auto"', "keep": "last", "shift": '"auto"'}, NO_SIMPLEX),
    ],
    ids=["simplex", "fixed", "auto"],
)
def test_every_setting_of_a_search(training, rest):
    Path("all.toml").write_text(SEARCH.format(**training) + rest)
    exact("run", "stripes.npz", "--preset", "paper", "--config", "all.toml", "--workers", 1)
    found, genomes = status("stripes"), rows("stripes")
    assert (found["genomes_evaluated"], found["validation_images"]) == (5, 24)
    assert sum(row["in_population"] == "True" for row in genomes) == 2
    for row in genomes:
        assert {name: float(row[name]) for name in HYPERPARAMETERS} == HYPERPARAMETERS


def test_the_papers_split_can_be_asked_for():
    Path("split.toml").write_text('[data]\nvalidation = "test-half"\n')
    exact("submit", "stripes.npz", "--config", "split.toml", "--epochs", 1)
    assert status("stripes")["validation_split"] == "test-half"


@pytest.mark.parametrize(
    ("features", "activation", "split"),
    [
        ("adam", "sigmoid", 'kind = "label-skewed"'),
        ("log-sign", "relu", 'kind = "even"\ncolumn = "ward"'),
    ],
    ids=["skewed", "column"],
)
def test_every_setting_of_a_federation(features, activation, split):
    header, *lines = Path("patients.csv").read_text().splitlines()
    lines = [f"{header},ward", *(f"{line},{n % 2}" for n, line in enumerate(lines))]
    Path("patients.csv").write_text("\n".join(lines))
    text = FEDERATION.format(inputs=features, activation=activation, split=split)
    Path("all.toml").write_text(text)
    options = "--label", "outcome", "--config", "all.toml", "--workers", 1
    exact("federate", "run", "patients.csv", *options)
    found = status("patients")
    assert (found["rounds_done"], found["aggregate"], found["seed"]) == (1, "fedavg", 5)
    assert [(silo["hidden"], silo["rows"]) for silo in found["silos"]] == [([2], 12), ([3, 2], 12)]
    assert features.encode() in exported("patients", ".optimizer")
