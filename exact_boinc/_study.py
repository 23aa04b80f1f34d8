"""A stored search or federation, for use from Python."""

from pathlib import Path
from typing import Any

from exact_boinc._arrays import FilePath, plain_data
from exact_boinc._model import Model, wrapped
from exact_boinc._table_model import TableModel
from exact_boinc.local.runner import run_study
from exact_boinc.local.workers import ProcessWorkers, Workers, usable_cores
from exact_boinc.reports import views
from exact_boinc.reports.disclosure import Disclosure
from exact_boinc.reports.search.exports import genome_rows
from exact_boinc.store.database import Store
from exact_boinc.studies import lifecycle
from exact_boinc.studies.actions import Delete, full_status
from exact_boinc.studies.federation import sites
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.lifecycle import AnyStudy
from exact_boinc.studies.search import results
from exact_boinc.studies.search.search import Search
from exact_core.training.devices import DeviceChoice, find_accelerator


class Study:
    """A search or a federation. Get one from `open_study` or `list_studies`.

    Each method opens the store and closes it again, so it sees the study as it is at that moment.
    """

    def __init__(self, stored: AnyStudy) -> None:
        self.name = stored.name
        self.kind = stored.kind
        self._location = stored.store.url

    def __repr__(self) -> str:
        return f"<Study: {self.kind} {self.name!r}>"

    def status(self) -> dict[str, Any]:
        """Returns what `exact status NAME --json` prints."""
        with Store.open(self._location) as store:
            return full_status(lifecycle.open_study(store, self.name))

    def genomes(self) -> list[dict[str, Any]]:
        """Returns a search's genomes, as rows with the columns of its exported CSV file."""
        with Store.open(self._location) as store:
            return genome_rows(Search.open(store, self.name))

    def model(self, genome: int | None = None, *, silo: int | None = None) -> Model | TableModel:
        """Returns a search's best network so far, or another whose weights are kept.

        Of a federation it is the shared model, or the one that a `silo` keeps.
        """
        with Store.open(self._location) as store:
            if silo is not None or (self.kind == Federation.kind and genome is None):
                return wrapped(sites.model_of(Federation.open(store, self.name), silo))
            search = Search.open(store, self.name)
            return Model(results.model(search, genome), full_status(search))

    def ensemble(self, size: int) -> Model:
        """Joins up to `size` of a search's networks that complement each other."""
        with Store.open(self._location) as store:
            search = Search.open(store, self.name)
            return Model(results.ensemble(search, size)[0])

    def cross_validate(
        self,
        folds: int | None = None,
        *,
        epochs: int | None = None,
        genomes: int | None = None,
        answers: FilePath | None = None,
        device: DeviceChoice = "auto",
    ) -> Model:
        """Returns the final fit of `exact cross-validate`, with the scores as its `status`.

        `answers` is a CSV file for every image's held-out answer.
        """
        # These are slow to load.
        from exact_boinc.reports.search.folds import check_answers_output, write_answers
        from exact_boinc.studies.search.cross_validation import cross_validate

        with Store.open(self._location) as store:
            search = Search.open(store, self.name)
            if answers is not None:
                check_answers_output(Path(answers), search.input_paths())
            found = cross_validate(
                search,
                folds,
                epochs=epochs,
                genomes=genomes,
                fits_all=True,
                threads=usable_cores(),
                accelerator=find_accelerator(device),
            )
        if answers is not None:
            write_answers(found.held_out, Path(answers))
        assert found.model
        return Model(found.model, plain_data(found.scores.flat()))

    def resume(
        self,
        *,
        minutes: float | None = None,
        genomes: int | None = None,
        rounds: int | None = None,
        workers: int | None = None,
        device: DeviceChoice = "auto",
        progress: bool = True,
    ) -> None:
        """Goes on as `exact resume` does, to any new totals. A local study runs in this call."""
        totals = {"minutes": minutes, "genomes": genomes, "rounds": rounds}
        with ProcessWorkers(workers, device) as pool, Store.open(self._location) as store:
            study = lifecycle.open_study(store, self.name)
            if study.state() != "finished" or set(totals.values()) != {None}:
                lifecycle.resume(study, **totals)
            if study.state() == "interrupted":
                run_here(study, pool, progress)

    def delete(self) -> None:
        """Removes it from the store for good, as `exact delete` does."""
        with Store.open(self._location) as store:
            Delete().apply(lifecycle.open_study(store, self.name))

    def write_report(
        self,
        path: FilePath,
        *,
        images: bool = False,
        names: bool | None = None,
        figures: FilePath | None = None,
    ) -> None:
        """Writes the HTML file of `exact report`, with that command's options of these names."""
        with Store.open(self._location) as store:
            views.write_report(
                lifecycle.open_study(store, self.name),
                Path(path),
                disclosure=Disclosure(images, names),
                figures=None if figures is None else Path(figures),
            )


def open_study(name: str, *, db: FilePath | None = None) -> Study:
    """Opens a study of the store `db`, which is by default $EXACT_DB or exact.db."""
    with Store.open(db) as store:
        return Study(lifecycle.open_study(store, name))


def list_studies(*, db: FilePath | None = None) -> list[Study]:
    """Lists the searches and then the federations, each oldest first."""
    with Store.open(db) as store:
        return list(map(Study, lifecycle.list_studies(store)))


def run_here(study: AnyStudy, workers: Workers, show_progress: bool) -> None:
    if show_progress:
        with views.live_progress(study) as watch:
            run_study(study, workers, watch)
    else:
        run_study(study, workers)
