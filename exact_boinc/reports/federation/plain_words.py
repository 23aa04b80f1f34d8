"""What a federation predicts, what it shares, and what is protected for whom."""

from exact_boinc.studies.federation.federation import Federation, list_silos
from exact_core.data.notes import counted, first_few, spell_shape
from exact_core.federated.privacy.terms import Limit, Terms
from exact_core.federated.rows import Schema
from exact_core.federated.settings import Share
from exact_core.tasks import TASKS

_MOST_NAMED = 12
_SHARED: dict[Share, str] = {
    "model": "One model, which the sites train together. Each sends its version of it in every "
    "round, and never its rows.",
    "optimizer": "An optimizer, and no model. Each site trains a model of its own with it. For one "
    "model that all sites train together, run with --share model.",
}


def predicted(schema: Schema) -> str:
    outputs, task = first_few(schema.labels, _MOST_NAMED), schema.objective.task
    what = f"The {'class' if task == 'classes' else TASKS[task].noun[1]} ({outputs})"
    if table := schema.table:
        if table.label:
            what = f"{'column ' * table.label.isdecimal()}{table.label} ({outputs})"
        columns = first_few([*table.columns], _MOST_NAMED)
        return f"{what}, from {counted(len(table.columns), 'column')}: {columns}."
    if schema.images:
        return f"{what} of an image of {spell_shape(schema.images.shape)}."
    return f"{what}, from {counted(len(schema.features), 'number')}."


def account(federation: Federation) -> dict[str, str]:
    """Returns a few sentences by their headings."""
    silos, privacy = list_silos(federation), federation.settings.privacy
    noisy = [it.name for it in silos if it.number in federation.noisy]
    plain = [it for it in silos if it.number not in federation.noisy]
    private, public = ([it.name for it in plain if it.private == kind] for kind in (True, False))
    protected, exposed = "Nothing, since no site adds noise.", []
    if noisy:
        protected = (
            f"Each patient at {first_few(noisy, _MOST_NAMED)}, by noise: epsilon "
            f"{privacy.epsilon:g} at delta {privacy.delta:g} covers the shared model and all that "
            "those sites send. A row counts as a patient, unless the data names them."
        )
        exposed.append("Scores, and a site's tuned or own model, have no noise.")
    if private:
        exposed.append(
            f"The rows of {first_few(private, _MOST_NAMED)} stay at home, but what those sites "
            "send has no noise, and rows can be recovered from it."
        )
    if federation.engine == "boinc" and public:
        exposed.append(f"The rows of {first_few(public, _MOST_NAMED)} are public.")
    elif stored := [it.name for it in silos if not it.private]:
        exposed.append(f"The store holds the rows of {first_few(stored, _MOST_NAMED)}.")
    return {
        "Predicted": predicted(federation.schema),
        "Shared": _SHARED[federation.settings.share],
        "Protected": protected,
        "Not protected": " ".join(exposed),
    }


def describe_terms(terms: Terms, schema: Schema, asked: Limit | None) -> str:
    work = terms.work
    noise = f"with noise for epsilon {asked.epsilon:g}" if asked else "WITHOUT noise"
    return (
        f"The federation {terms.name!r} has {counted(terms.silos, 'silo')}. It predicts "
        f"{predicted(schema)}\nIn each of {counted(work.rounds, 'round')}, this site takes "
        f"{counted(work.runs * work.steps, 'step')} on its rows, and sends the "
        f"{work.share}'s {work.parameters:,} numbers {noise}. It answers nothing else."
    )
