"""The paper's two experiments, and small and label-skewed silos: a table and loss curves.

.venv/bin/python benchmarks/federation_experiments.py FOLDER --eicu path/to/eicu-demo

Each finished experiment is kept in FOLDER, so the same command takes up an interrupted run.
"""

import hashlib
from pathlib import Path
from typing import Any

import click
import matplotlib as mpl
import msgspec
from matplotlib.figure import Figure

from exact_boinc.reports.federation.text import comparison_table
from exact_boinc.reports.terminal import progress_bar
from exact_core.data.options import ReadOptions
from exact_core.data.sources import KNOWN
from exact_core.errors import ExactError
from exact_core.federated.comparison import Comparison, compare
from exact_core.federated.federation import federate
from exact_core.federated.settings import FederationSettings, federation_settings
from exact_core.federated.silos import make_federation_data
from exact_core.files import write_atomically

WIDTHS = "5,10,15,20,25"
EXPERIMENTS: dict[str, dict[str, Any]] = {
    "equal": {"aggregate": "fedavg"},
    "widths": {"hidden": WIDTHS},
    "small": {"hidden": WIDTHS, "split": {"silo_rows": 100}},
    "skewed": {"hidden": WIDTHS, "split": {"kind": "label-skewed"}},
}
DATA_SETS = ("mnist", "fashion-mnist", "eicu")


class Outcome(msgspec.Struct):
    """`weights` are the least and greatest mixing weight of any round."""

    comparison: Comparison
    weights: tuple[float, float]
    screened: int


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--eicu", type=click.Path(exists=True), help="The folder with eICU's tables.")
@click.option(
    "--data", "names", type=click.Choice([*KNOWN, "eicu"]), multiple=True, default=DATA_SETS
)
@click.option("--experiment", "chosen", type=click.Choice(list(EXPERIMENTS)), multiple=True)
@click.option("--size", default=28, show_default=True, help="Resize images to this side.")
@click.option("--drugs", default=1400, show_default=True, help="Keep the commonest drugs.")
@click.option("--rounds", default=5, show_default=True)
@click.option("--episodes", default=14, show_default=True, help="For each silo and round.")
@click.option("--horizon", default=100, show_default=True, help="Steps of an episode.")
@click.option("--meta-loss", default="held-out", show_default=True, help="The paper's is training.")
@click.option("--seeds", default=8, show_default=True, help="Runs of each optimizer compared.")
@click.option("--fine-tune", default=0, help="Episodes of local fine-tuning before the test.")
@click.option("--seed", default=0)
@click.option("--workers", type=click.IntRange(1), default=1)
def main(
    folder: Path,
    eicu: str | None,
    names: tuple[str, ...],
    chosen: tuple[str, ...],
    size: int,
    workers: int,
    meta_loss: str,
    **sizes: int,
) -> None:
    if "eicu" in names and not eicu:
        raise click.UsageError("give --eicu FOLDER, or leave eICU out by naming others with --data")
    folder.mkdir(parents=True, exist_ok=True)
    outcomes = {}
    for name in names:
        source = eicu if name == "eicu" and eicu else name
        for experiment in chosen or EXPERIMENTS:
            if (name, experiment) == ("eicu", "skewed"):  # Its silos are whole hospitals.
                continue
            settings = settings_for(experiment, meta_loss, **sizes)
            options = ReadOptions(size=(size, size))
            key = hashlib.sha256(msgspec.json.encode([source, settings, options])).hexdigest()
            kept = folder / f"{name}-{experiment}-{key[:12]}.json"
            if not kept.exists():
                outcome = run(f"{name}, {experiment}", source, settings, options, workers)
                write_atomically(kept, msgspec.json.encode(outcome))
            outcomes[name, experiment] = msgspec.json.decode(kept.read_bytes(), type=Outcome)
    if not outcomes:
        raise click.UsageError("eICU has no label-skewed experiment")
    text = "\n".join(describe(*case, outcome) for case, outcome in outcomes.items())
    (folder / "results.txt").write_text(text, encoding="utf-8")
    draw_curves(outcomes, folder / "curves.svg")
    print(text)


def settings_for(
    experiment: str,
    meta_loss: str,
    *,
    drugs: int,
    rounds: int,
    episodes: int,
    horizon: int,
    seeds: int,
    fine_tune: int,
    seed: int,
) -> FederationSettings:
    values = EXPERIMENTS[experiment] | {
        "rounds": rounds,
        "seed": seed,
        "training": {"episodes": episodes, "horizon": horizon, "meta_loss": meta_loss},
        "evaluation": {"seeds": seeds, "fine_tune_episodes": fine_tune},
        "split": EXPERIMENTS[experiment].get("split", {}) | {"drugs": drugs},
    }
    return federation_settings(values)


def run(
    title: str, source: str, settings: FederationSettings, options: ReadOptions, workers: int
) -> Outcome:
    data, rounds = make_federation_data([source], settings, options), []
    with progress_bar(f"{title}: federation") as show:
        for aggregation in federate(settings, list(filter(None, data.silos))):
            rounds.append(aggregation)
            show(len(rounds) / settings.rounds)
    with progress_bar(f"{title}: comparison") as show:
        found = compare(settings, data, rounds[-1].optimizers, workers=workers, on_progress=show)
    weights = [w for round in rounds for row in round.shares.values() for w in row.values()]
    screened = sum(len(round.screened) for round in rounds)
    return Outcome(found, (min(weights), max(weights)), screened)


def describe(name: str, experiment: str, outcome: Outcome) -> str:
    least, greatest = outcome.weights
    return (
        f"{name}, {experiment}: mixing weights {least:.3f} to {greatest:.3f}; "
        f"results screened out: {outcome.screened}\n{comparison_table(outcome.comparison)}\n"
    )


def draw_curves(outcomes: dict[tuple[str, str], Outcome], path: Path) -> None:
    names, experiments = (list(dict.fromkeys(column)) for column in zip(*outcomes, strict=True))
    figure = Figure((4 * len(experiments) + 2, 3 * len(names)), layout="constrained")
    for (name, experiment), outcome in outcomes.items():
        place = names.index(name) * len(experiments) + experiments.index(experiment) + 1
        axes = figure.add_subplot(len(names), len(experiments), place)
        axes.set(title=f"{name}, {experiment}", xlabel="step", ylabel="training loss")
        for optimizer, summary in outcome.comparison.optimizers.items():
            style = {"tuned": "--", "default": ":"}.get(optimizer.rpartition("-")[2], "-")
            steps = range(1, len(summary.curve) + 1)
            axes.plot(steps, summary.curve, style, linewidth=1, label=optimizer)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "curves"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    try:
        main()
    except ExactError as error:
        raise SystemExit(f"Error: {error}") from None
