"""What each site gains from a federation on tables, beside training alone and pooling all rows.

    python -m benchmarks.site_gains heart/*.data --label 14 --two-classes
    python -m benchmarks.site_gains patient.csv --label hospitaldischargestatus --silos 4

Each split holds out other rows at every site. A figure is the mean over the sites and the splits,
and a difference from training alone comes with its standard error over the splits.
"""

import statistics
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from exact_core.assessment.measures import auc_of
from exact_core.data.options import ReadOptions
from exact_core.federated.models.files import read_shared
from exact_core.federated.models.recipe import local_steps
from exact_core.federated.payloads import PAYLOADS, JobInputs
from exact_core.federated.privacy.accountant import limit_for, noise_for
from exact_core.federated.rows import Rows, SiloData
from exact_core.federated.settings import FederationSettings, load_federation_settings
from exact_core.federated.silo_file import agreement_of, read_silo, write_silo
from exact_core.federated.silos import make_federation_data
from exact_core.federated.sites.evaluation import probabilities
from exact_core.federated.sites.outcome import Outcome
from exact_core.federated.sites.scores import Kept
from exact_core.federated.sources import drafted
from exact_core.federated.tables.schema import TableSchema
from exact_core.formats.pack import data_digest
from exact_core.jobs import run_job
from exact_core.kernel.rng import Stream
from exact_core.training.prediction import losses

MODEL: dict[str, Any] = {"share": "model"}
ARMS: dict[str, dict[str, Any]] = {
    "federated": MODEL,
    "median": MODEL | {"aggregate": "median"},
    "epsilon 3": MODEL | {"privacy.epsilon": 3.0},
    "epsilon 1": MODEL | {"privacy.epsilon": 1.0},
}


def outcomes(settings: FederationSettings, silos: list[SiloData]) -> list[Outcome]:
    """Runs the rounds without a store."""
    kind, schema, agreement = PAYLOADS[settings.share], silos[0].schema, agreement_of(silos[0])
    files, privacy, noise = list(map(write_silo, silos)), settings.privacy, None
    first = shared = kind.first(settings, schema, None)
    if privacy.epsilon:
        steps = settings.rounds * local_steps(settings, schema, read_shared(first)).steps
        noise = noise_for(limit_for(privacy.epsilon, privacy.delta), privacy.clip, steps)
    payloads = dict.fromkeys(settings.silos, first)
    for round in range(1, settings.rounds + 1):
        answered = {}
        for silo, file in zip(settings.silos, files, strict=True):
            own = silo, data_digest(file), noise, payloads[silo]
            _, job = kind.job(JobInputs(settings, schema, agreement, round, *own))
            answered[silo] = run_job(job, file), job
        payloads, shared, *_ = kind.aggregate(settings, answered, shared)
    common: dict[str, Any] = {
        "rounds": settings.rounds,
        "agreement": agreement,
        "settings": settings,
    }
    return [Outcome(silo=n, payload=it, first=first, **common) for n, it in payloads.items()]


def pooled(silos: list[SiloData]) -> list[np.ndarray]:
    """Fits scikit-learn's logistic regression, with a penalty from cross-validation."""
    schema = silos[0].schema

    def scaled(rows: Rows) -> np.ndarray:
        values = np.reshape(rows.values, (len(rows), -1)) / (
            255 if rows.values.itemsize == 1 else 1
        )
        return np.asarray((values - schema.centres) * schema.factors)

    rows, grid = Rows.pooled([it.rows for it in silos]), {"C": [0.01, 0.03, 0.1, 0.3, 1, 3]}
    search = GridSearchCV(LogisticRegression(max_iter=1000), grid, scoring="neg_log_loss")
    search.fit(scaled(rows), rows.classes)
    return [search.predict_proba(scaled(it.test)) for it in silos]


def scored(tables: list[np.ndarray], silos: list[SiloData]) -> tuple[float, float]:
    pairs = [(it, np.array(silo.test.classes)) for it, silo in zip(tables, silos, strict=True)]
    aucs = [auc.value for pair in pairs if (auc := auc_of(*pair))]
    return statistics.fmean(aucs), statistics.fmean(losses(*pair).mean() for pair in pairs)


def for_validation(silo: SiloData, seed: int) -> SiloData:
    rows, test = silo.rows.split(Stream(seed, "validation"), len(silo.rows))
    return replace(silo, rows=rows, test=test)


def with_two_classes(schema: TableSchema) -> TableSchema:
    first, *others = schema.classes
    return msgspec.structs.replace(schema, classes={first: (first,), "others": tuple(others)})


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, required=True)
@click.option("--label", required=True)
@click.option("--ignore", multiple=True, help="A column to leave out.")
@click.option("--two-classes", is_flag=True, help="The first class against all others.")
@click.option("--silos", type=int, help="Deal a single table to so many.")
@click.option("--silo-column", help="Keep the rows with one value of this column together.")
@click.option("--splits", default=10, show_default=True)
@click.option("--arm", "arms", type=click.Choice(list(ARMS)), multiple=True, default=list(ARMS))
@click.option("--config", type=click.Path(path_type=Path), help="Changes to the settings.")
@click.option("--validation", is_flag=True, help="Score on training rows that are set aside.")
def main(
    tables: tuple[str, ...],
    label: str,
    ignore: tuple[str, ...],
    two_classes: bool,
    silos: int | None,
    silo_column: str | None,
    splits: int,
    arms: tuple[str, ...],
    config: Path | None,
    validation: bool,
) -> None:
    options = ReadOptions(label=label, ignore=ignore)
    draft = drafted(tables, options, silo_column)
    assert draft, "these are not tables"
    # The draft stands in for a schema from public knowledge.
    schema, found = msgspec.structs.replace(draft.schema, drafted_from=()), defaultdict(list)
    schema = with_two_classes(schema) if two_classes else schema
    for seed in range(splits):
        for arm in arms:
            changes = ARMS[arm] | {"seed": seed, "split.column": silo_column}
            settings = load_federation_settings(silos or len(tables), config, changes)
            files = make_federation_data(tables, settings, options, table=schema).silos
            data = [read_silo(file) for file in files if file]
            data = [for_validation(it, seed) for it in data] if validation else data
            sites = list(zip(outcomes(settings, data), data, strict=True))
            ways: dict[str, Kept] = {arm: "shared", f"{arm}, tuned": "tuned"}
            if arm == "federated":
                ways["alone"] = "alone"
            for name, kind in ways.items():
                answers = [probabilities(outcome.model(kind, it), it.test) for outcome, it in sites]
                found[name].append(scored(answers, data))
            if arm == "federated":
                found["pooled"].append(scored(pooled(data), data))

    print("| arm | AUC | against alone | loss |")
    for name, figures in found.items():
        aucs, each_loss = np.transpose(figures)
        gains = aucs - np.transpose(found.get("alone") or figures)[0]
        gain = f"{gains.mean():+.3f} ± {gains.std(ddof=splits > 1) / splits**0.5:.3f}"
        print(f"| {name} | {aucs.mean():.3f} | {gain} | {each_loss.mean():.3f} |")


if __name__ == "__main__":
    main()
