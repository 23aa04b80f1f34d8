"""A paragraph for a paper's methods section, and the commands that go with it."""

import shlex
from collections.abc import Sequence

from exact_boinc.reports.disclosure import last_step
from exact_boinc.reports.scores import METRICS, basis
from exact_boinc.reports.search.layers import draw_layers
from exact_boinc.studies.search import records, results
from exact_boinc.studies.search.records import GenomeRecord
from exact_boinc.studies.search.rows import StoredHistory
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_core.data.notes import counted
from exact_core.genome.chain import is_chain
from exact_core.genome.recipe import Plan
from exact_core.search.history import Trial
from exact_core.transfer.hub import PRETRAINED

_AUGMENTATIONS = {
    "shift": "shifts",
    "flip": "mirroring",
    "turns": "turns",
    "brightness": "changes of brightness",
    "erase": "Cutout",
    "stretch": "stretching",
    "contrast": "changes of contrast",
    "mixup": "mixup",
}


def command(verb: str, search: Search, *options: object) -> str:
    """Returns a command to paste in the store's folder, which a report must not give away.

    A name that looks like an option goes behind two hyphens.
    """
    url = search.store.url
    if url.drivername == "sqlite" and (file := last_step(url.database or "")) != "exact.db":
        options = (*options, f"--db={file}")
    words = (
        [*options, "--", search.name] if search.name.startswith("-") else [search.name, *options]
    )
    return shlex.join(["exact", verb, *map(str, words)])


def tried(search: Search, genomes: Sequence[GenomeRecord], best: GenomeRecord) -> str:
    """Says what the search has tried, and what that gained."""
    if account := results.account(search):
        return account
    scored = [it for it in genomes if it.validation]
    first = min(scored, key=lambda it: it.number)
    assert first.validation
    assert best.validation
    return (
        f"The search trained {counted(len(scored), 'genome')}, and the best has a validation loss "
        f"of {best.validation.loss:.3f}, where the first had {first.validation.loss:.3f}."
    )


def methods(
    search: Search,
    progress: SearchProgress,
    genomes: Sequence[GenomeRecord],
    best: GenomeRecord,
    account: str,
    *,
    has_trials: bool,
) -> str:
    """`account` is the sentence on what was tried."""
    trial = search.store.read(lambda it: StoredHistory(it, search).trial(best.number))
    parts = _data(search), _training(search, progress, trial.plan), account
    recipe = _recipe(search, genomes, best, trial, has_trials)
    return " ".join([*parts, recipe, _result(search, best)])


def _recipe(
    search: Search,
    genomes: Sequence[GenomeRecord],
    best: GenomeRecord,
    trial: Trial,
    has_trials: bool,
) -> str:
    """Gives the network and its training, which for layers goes back to the first weights."""
    network, recipe, anneals = trial.genome, best.hyperparameters, trial.plan.anneal
    rule = f"Nesterov momentum of {recipe.momentum:.3g}"
    if search.optimizer_digest:
        rule = "a learned optimizer"
    elif network.has_layers:
        rule = f"Muon for the hidden filters and {rule} for the rest"
    batches = f"in batches of {recipe.batch_size}, with {rule}"
    if not network.has_layers:
        return (
            f"The best genome was trained for {counted(best.kept_epoch or 0, 'epoch')} {batches}."
        )
    # A trial has operators and starts afresh. Every other job goes on from its parent's weights.
    line, by_number = [best], {it.number: it for it in genomes}
    while line[-1].parents and not (has_trials and line[-1].operators):
        line.append(by_number[line[-1].parents[0]])
    jobs = {*line, *(it for it in genomes if it.merge and it.number < best.number)}
    images = sum((it.kept_epoch or 0) * it.training.examples for it in jobs if it.training)
    rows = draw_layers(network).rows[1:]
    layers = "; ".join(f"{row.operations} ({row.size})" for row in rows)
    smoothing = f", and label smoothing of {recipe.label_smoothing:g}"
    smoothing = smoothing if search.task.gives_probabilities else ""
    course = (
        "rose over the first 5% of a training and fell linearly to zero from" if anneals else "was"
    )
    return (
        (f"The network's layers were: {layers}. " if is_chain(network) else "")
        + f"Its weights saw {images / search.data.training_images:,.1f} passes over the images "
        f"{batches}{smoothing}. The learning rate {course} {recipe.learning_rate:.3g}."
    )


def _data(search: Search) -> str:
    data, (channels, height, width) = search.data, search.data.shape
    validation = data.validation_images + data.hidden_images
    total = data.training_images + validation + data.test_images
    digest = f"SHA-256 {data.source_digest}" if data.source_digest else f"pack {data.digest}"
    kept = "No group was divided" if data.groups else "Images were taken to be independent"
    # Searches without a memory are older than the hashes.
    drawn = "by a hash, with copies kept together" if data.memory else "by class with seed 0"
    outputs = f"in {data.classes:,} classes"
    if data.objective.scales:
        outputs = f"and with {counted(data.classes, *search.task.noun)} for {data.objective.task}"
    return (
        f"The data were {basis(total, data.groups)} of {height}x{width} pixels with "
        f"{counted(channels, 'channel')}, {outputs} ({digest}). They were split "
        f"into {data.training_images:,} for training, {validation:,} for validation and "
        f"{data.test_images:,} for testing; a part that the source lacked was drawn {drawn}. "
        f"{kept}."
    )


def _training(search: Search, progress: SearchProgress, plan: Plan) -> str:
    minutes = progress.budget.minutes
    limits = [
        *([counted(progress.budget.genomes, "genome")] if progress.budget.genomes else []),
        *([f"{minutes:g} minute{'s' * (minutes != 1)}"] if minutes else []),
    ]
    names = [
        words + ("" if value is True else f" of up to {value:g}")
        for name, words in _AUGMENTATIONS.items()
        if (value := getattr(plan, name))
    ]
    aim = (
        f"a low {search.task.loss_name}" if search.data.objective.scales else METRICS[search.metric]
    )
    return (
        f"A convolutional network was trained with exact-boinc "
        f"{search.release} (preset {search.preset}, "
        f"seed {search.seed}, arithmetic version {search.arithmetic}), starting from "
        f"{_start(search)}. The budget was {' or '.join(limits)}, and "
        f"{counted(progress.evaluated, 'genome')} took {progress.seconds:,.0f} s. Training aimed "
        f"at {aim}, with {', '.join(names) or 'nothing'} as augmentation."
    )


def _start(search: Search) -> str:
    """Names the first weights: a pretrained network with its credit, or a file without folders."""
    start = search.started_from or "random weights"
    return (
        start if start.startswith(tuple(f"{it.name} (" for it in PRETRAINED)) else last_step(start)
    )


def _result(search: Search, best: GenomeRecord) -> str:
    has_layers = records.topology(search, best.number).has_layers
    is_calibrated = has_layers or search.settings.draws_classes_evenly
    calibration = f", which also {search.task.calibration_effect}" if is_calibrated else ""
    return (
        f"Genome {best.number}, with {best.cost.weights:,} weights, was chosen on the validation "
        f"images{calibration}; the test images decided nothing. "
        f"Intervals are {search.task.interval_method}. The command below "
        f"repeats the genome's training bit for bit, to the result with SHA-256 "
        f"{best.result_digest}."
    )
