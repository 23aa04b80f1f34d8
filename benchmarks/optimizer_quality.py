"""A federated optimizer, with the paper's meta-loss, against tuned Adam and past its horizon.

.venv/bin/python benchmarks/optimizer_quality.py fashion-mnist
"""

import sys
from pathlib import Path

import click
from msgspec.structs import replace

from exact_core.federated.comparison import Experiment
from exact_core.federated.federation import federate
from exact_core.federated.scores import Summary, summarise
from exact_core.federated.settings import federation_settings
from exact_core.federated.silos import make_federation_data
from exact_core.formats.optimizer import write_optimizer

LEAST_GAIN = 0.05


@click.command(help=__doc__)
@click.argument("source", metavar="DATA")
@click.option("--hidden", default="20,20,20,20,20", show_default=True)
@click.option("--seed", default=0)
@click.option("--rounds", default=5, show_default=True)
@click.option("--episodes", default=14, show_default=True, help="For each silo and round.")
@click.option("--long-run", default=1000, show_default=True, help="Steps, past the horizon.")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Keep the optimizer.")
def main(
    source: str,
    hidden: str,
    seed: int,
    rounds: int,
    episodes: int,
    long_run: int,
    output: Path | None,
) -> None:
    training = {"episodes": episodes, "meta_loss": "training"}
    settings = federation_settings(
        {"hidden": hidden, "seed": seed, "rounds": rounds, "training": training}
    )
    data = make_federation_data([source], settings)
    *_, last = federate(settings, list(filter(None, data.silos)))
    if output:
        output.write_bytes(write_optimizer(last.overall))

    def learned(experiment: Experiment) -> Summary:
        return summarise(
            {n: experiment.learned(last.optimizers.__getitem__, n) for n in experiment.problems}
        )

    experiment = Experiment(settings, data)
    adam = summarise(
        {silo: experiment.hand_made("adam", silo, tuned=True) for silo in experiment.problems}
    )
    adam_mean, _ = show(f"Adam at {sorted(set(adam.rates.values()))}", adam)
    short_mean, short_final = show("LSTM", learned(experiment))
    longer = replace(settings, evaluation=replace(settings.evaluation, steps=long_run))
    _, long_final = show("LSTM", learned(Experiment(longer, data)))
    gain = 1 - short_mean / adam_mean
    print(f"mean loss {gain:.1%} under tuned Adam's; the target is {LEAST_GAIN:.0%}")
    sys.exit(gain < LEAST_GAIN or long_final >= short_final)


def show(name: str, summary: Summary) -> tuple[float, float]:
    if summary.mean_loss is None or summary.final_loss is None:
        sys.exit(f"{name} diverged")
    print(
        f"{name}, {len(summary.curve):,} steps: "
        f"mean loss {summary.mean_loss:.3f} ± {summary.spread.mean_loss:.3f}, "
        f"test loss {summary.final_loss:.3f} ± {summary.spread.final_loss:.3f}, "
        f"accuracy {summary.accuracy:.1%}",
        flush=True,
    )
    return summary.mean_loss, summary.final_loss


if __name__ == "__main__":
    main()
