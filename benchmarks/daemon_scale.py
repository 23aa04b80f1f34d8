"""A load test of the daemons on MariaDB, with synthetic results.

    python -m benchmarks.daemon_scale
    python -m benchmarks.daemon_scale --preset fast --data cifar10.npz --results 500 --in-flight 100

Under `paper` the genomes are of the paper's size. Under `fast` each result is merged. The rest of
the server is the tests' stand-in. The first command needs about 6 GB in the temp folder.
"""

import gzip
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import click
import psutil

from daemons.assimilator import Assimilator
from daemons.boinc import files
from daemons.boinc.project import Project as Folder
from daemons.boinc.queue import AppQueue
from daemons.boinc.suite import CNN_APP, INIT_HOOK
from daemons.boinc.uploads import read_compressed
from daemons.loop import Loop, Shard
from daemons.work_generator import WorkGenerator
from exact_boinc.store.database import Store
from exact_boinc.studies import dispatches
from exact_boinc.studies.lifecycle import rebuild
from exact_boinc.studies.search import records
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.search.request import SearchRequest
from exact_boinc.studies.search.results import model
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import QUORUM
from exact_core.configuration import Table
from exact_core.data.examples import PreparedData
from exact_core.data.pipeline import load_images
from exact_core.formats.model import Model
from exact_core.formats.result import Score, Trained, write_result
from exact_core.formats.topology import BUILT_IN, load_network
from exact_core.genome.recipe import PAPER
from exact_core.genome.weights import Weights
from exact_core.search.budget import Budget
from exact_core.search.merging import moved
from exact_core.search.presets import load_settings
from exact_core.search.scoring import Arrival
from exact_core.training.evaluation import evaluate, network_of
from exact_core.training.network import complete_weights, in_bfloat16
from exact_core.transfer.start import Start
from tests.support.backend.server import StandIn
from tests.support.mariadb import MariaDB

PAPER_VALIDATION_IMAGES = 5000
SWEEP_SECONDS = 10
CLIENT_GZIP_LEVEL = 6


class Pass(NamedTuple):
    genomes: int
    seconds: float
    locked_seconds: float = 0
    memory: float = 0
    disk: float = 0


def measured(do_pass: Callable[[], object]) -> Pass:
    """Times a pass, and its share in the write lock, with any wait for that."""
    locked, transact = list[float](), Store._transact

    def timing(store: Store, *arguments: Any, writes: bool) -> Any:
        start = time.perf_counter()
        outcome = transact(store, *arguments, writes=writes)  # type: ignore[misc]
        locked.append(writes * (time.perf_counter() - start))
        return outcome

    # A synthetic result's claimed score is false.
    with patch.object(Store, "_transact", timing), patch.object(Arrival, "check_claim"):
        return Pass(0, timed(do_pass), sum(locked), psutil.Process().memory_info().rss)


@cache
def assimilator(root: Path, shard: Shard) -> Assimilator:
    loop = Loop(Folder(root), one_pass=True, sleep_interval=0)
    queue = AppQueue(loop.project, CNN_APP.name)
    return Assimilator(loop, queue, shard=shard, sweep_interval=SWEEP_SECONDS)


def assimilate_shard(root: Path, shard: Shard) -> Pass:
    return measured(assimilator(root, shard).do_pass)


def untrained(topology: str, data: PreparedData) -> Start:
    genome = load_network(topology)[0]
    weights = complete_weights(Weights(), genome, 0)
    model = Model(
        genome=genome,
        labels=data.labels,
        preprocessing=data.preprocessing,
        scales=data.pack.scales,
        hyperparameters=PAPER,
        weights=weights,
    )
    return Start(model, topology)


class Project:
    """The daemons, timed pass by pass, and volunteers who take all work at once."""

    def __init__(
        self, backend: StandIn, search: Callable[[Store], Search], batch: int, copies: int
    ) -> None:
        self.backend, self.batch = backend, batch
        self.loop = Loop(backend.project, one_pass=True, sleep_interval=0)
        self.queue = AppQueue(backend.project, CNN_APP.name)
        fresh = multiprocessing.get_context("spawn")
        self.assimilators = [ProcessPoolExecutor(1, fresh) for _ in range(copies)]
        self.search = search(self.loop.store)
        self.generated: list[Pass] = []
        self.assimilated: list[Pass] = []
        self.noise = random.Random(0)

    def generate(self, count: int) -> None:
        before = self.search.progress().in_flight
        done = measured(WorkGenerator(self.loop, self.queue, QUORUM * count).do_pass)
        self.generated.append(done._replace(genomes=self.search.progress().in_flight - before))
        for replica in range(QUORUM):
            self.backend.sql(
                "insert into result (appid, workunitid, name, xml_doc_in, server_state, hostid,"
                " sent_time)"
                " select appid, id, concat(name, '_', :replica),"
                " concat('<file_name>', name, '_0</file_name>'), 4, 1 + (id + :replica) % 1000,"
                " unix_timestamp() from workunit where transition_time",
                replica=replica,
            )
        self.backend.sql("update workunit set transition_time = 0 where transition_time")

    def assimilate(self, count: int) -> None:
        oldest = self.backend.sql(
            f"select id, name from workunit where not assimilate_state order by id limit {count}"
        )
        uploads = [self.upload(workunit.name) for workunit in oldest]
        span = f"between {oldest[0].id} and {oldest[-1].id}"
        self.backend.sql(
            "update result set server_state = 5, outcome = 1, validate_state = 1,"
            " granted_credit = 1, received_time = unix_timestamp(), sent_time = sent_time - 86400"
            f" where workunitid {span}"
        )
        self.backend.sql(
            "update workunit set assimilate_state = 1, canonical_resultid ="
            f" (select min(id) from result where workunitid = workunit.id) where id {span}"
        )
        root, copies = self.backend.project.root, len(self.assimilators)
        started = [
            process.submit(assimilate_shard, root, (copies, place))
            for place, process in enumerate(self.assimilators)
        ]
        _, seconds, locked, memory, _ = zip(*(it.result() for it in started), strict=True)
        disk = megabytes(root / "download") + megabytes(self.backend.database_folder)
        self.assimilated.append(Pass(len(oldest), max(seconds), sum(locked), max(memory), disk))
        self.backend.sql(
            f"update workunit set file_delete_state = 2, transition_time = 0 where id {span}"
        )
        for upload in uploads:
            upload.unlink()

    def upload(self, name: str) -> Path:
        dispatch = self.loop.store.read(lambda connection: dispatches.find(connection, name))
        assert dispatch
        record, search = records.record(self.search, dispatch.number), self.search
        genome = records.topology(search, record.number)
        # Scores improve all the time, so that genomes keep entering the population.
        error = 1e4 - record.number / 200 + self.noise.gauss(0, 1)
        weights = complete_weights(Weights(), genome, record.number)
        if genome.has_layers:
            job = rebuild(search, record.number).spec
            start = complete_weights(job.weights, genome, job.seed)
            weights = moved(genome, start, 0.01 * job.plan.rate_multiplier(0.5), weights, start)
            weights = in_bfloat16(weights)
        result = Trained(
            1, Score(1.0, 1, 1), Score(error, 1, search.data.validation_images), weights
        )
        path: Path = self.backend.project.upload_path(f"{name}_0")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(write_result(result, record.job_digest, genome), 1))
        return path

    def run(self, in_flight: int, results: int) -> None:
        """Measures so many results, while as many jobs replace them."""
        # Only a trained population passes weights on, so the clock starts once there is one.
        while self.search.progress().evaluated < self.search.settings.population.size:
            self.generate(self.batch)
            self.assimilate(self.batch)
        self.fill(in_flight)
        self.generated.clear()
        self.assimilated.clear()
        for _ in range(results // self.batch):
            self.assimilate(self.batch)
            self.fill(in_flight)

    def fill(self, in_flight: int) -> None:
        while (room := in_flight - self.search.progress().in_flight) > 0:
            self.generate(room)

    def recomputation_seconds(self) -> float:
        best, few = model(self.search), self.search.strategy.scorer.selection_images
        images = few.picked([row % len(few) for row in range(PAPER_VALIDATION_IMAGES)])
        return timed(lambda: evaluate(network_of(best), images))

    def one_task(self, repeats: int) -> tuple[float, int, int]:
        """Returns the validator's seconds for the best genome's task, and its bytes both ways."""
        best = records.chosen(self.search, None)
        [workunit] = self.backend.workunits(f"name like '%-g{best.number}-%'")[:1]
        project = self.backend.project
        files.stage_job(project, workunit.name, rebuild(self.search, best.number).content)
        upload, job = self.upload(workunit.name), project.download_path(workunit.name)
        upload.write_bytes(gzip.compress(read_compressed(upload), CLIENT_GZIP_LEVEL))

        def validate() -> None:
            assert self.backend.hook(INIT_HOOK, upload) == 0

        with self.backend.warm_validator():
            seconds = statistics.median(timed(validate) for _ in range(repeats))
        return seconds, job.stat().st_size, upload.stat().st_size


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def megabytes(folder: Path) -> float:
    return sum(it.stat().st_size for it in folder.rglob("*") if it.is_file()) / 1e6


def by_fifth(title: str, passes: list[Pass], measure: Callable[[Pass, Pass], float]) -> str:
    """`measure` takes a fifth's totals and its last pass."""
    fifths = [passes[len(passes) * n // 5 : len(passes) * (n + 1) // 5] for n in range(5)]
    values = (measure(Pass(*map(sum, zip(*it, strict=True))), it[-1]) for it in fifths)
    return f"{title:42}" + "".join(f"{value:9.1f}" for value in values)


@click.command(help=__doc__)
@click.option("--results", default=5000, show_default=True)
@click.option("--in-flight", default=5500, show_default=True)
@click.option("--preset", type=click.Choice(["paper", "fast"]), default="paper", show_default=True)
@click.option("--data", "source", default="mnist-sample", show_default=True)
@click.option("--width", default=32, show_default=True, help="Of the network, under fast.")
@click.option("--batch", default=100, show_default=True, help="Genomes in a daemon's pass.")
@click.option("--assimilators", "copies", default=1, show_default=True)
@click.option("--topology", type=click.Choice(BUILT_IN), default="paper", show_default=True)
@click.option("--repeats", default=9, show_default=True, help="Of the validator's calls.")
def main(
    results: int,
    in_flight: int,
    preset: str,
    source: str,
    width: int,
    batch: int,
    copies: int,
    topology: str,
    repeats: int,
) -> None:
    if results < 5 * batch or in_flight < batch:
        raise click.UsageError("the batch must fit in flight, and five times into the results")
    data = load_images(source).prepare(load_settings(preset, {}).data.validation)
    changes: Table = {"layers": {"width": width}, "training": {"epochs": 1}}
    start = None
    if preset == "paper":
        # Selection must go by the synthetic scores. What the real scoring costs is measured apart.
        changes, start = {"data": {"hidden": 0}}, untrained(topology, data)
    budget = Budget(20 * (in_flight + results))
    request = SearchRequest(preset=preset, changes=changes, budget=budget, start_from=start)

    def search(store: Store) -> Search:
        return create_search(store, request, data, engine="boinc")

    with ExitStack() as stack:
        mariadb = MariaDB()
        stack.callback(mariadb.remove)
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        backend = StandIn(root, mariadb)
        os.environ.update(backend.environment)
        # MariaDB's defaults, in place of the tests' lighter settings.
        mariadb.execute("SET GLOBAL innodb_flush_log_at_trx_commit = 1")
        mariadb.execute(f"SET GLOBAL innodb_log_file_size = {96 << 20}")
        mariadb.execute(f"SET GLOBAL innodb_buffer_pool_size = {128 << 20}")
        project = Project(backend, search, batch, copies)
        for process in project.assimilators:
            stack.enter_context(process)
        project.run(in_flight, results)
        click.echo("\n".join(report(project, repeats)))


def report(project: Project, repeats: int) -> Iterator[str]:
    found = [it for it in records.genomes(project.search) if it.state == "trained"]
    yield f"{len(found):,} results, and {project.search.progress().in_flight:,} jobs in flight"
    yield f"weights: {statistics.mean(genome.cost.weights for genome in found):,.0f}"
    yield f"inserted: {statistics.mean(genome.inserted for genome in found):.0%}"
    yield f"merged: {statistics.mean(bool(genome.merge) for genome in found):.0%}"
    for name, passes in ("work generator", project.generated), ("assimilator", project.assimilated):
        yield by_fifth(f"{name}, genomes/s", passes, lambda it, _: it.genomes / it.seconds)
        locked = f"{name}, ms of the write lock each"
        yield by_fifth(locked, passes, lambda it, _: 1e3 * it.locked_seconds / it.genomes)
        yield by_fifth(f"{name}, MB of memory", passes, lambda _, last: last.memory / 1e6)
    yield by_fifth("disk, MB", project.assimilated, lambda _, last: last.disk)
    yield f"scoring: {project.recomputation_seconds():.2f} s for 5,000 images"
    seconds, down, up = project.one_task(repeats)
    yield f"validator: {1 / seconds:.1f} tasks a second"
    yield f"a job: {down:,} bytes down and {up:,} up"


if __name__ == "__main__":
    main()
