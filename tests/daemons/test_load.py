"""What keeps a server up with many hosts: batches, shards, small files and longer jobs."""

import gzip

import pytest

from daemons.housekeeper import Housekeeper
from daemons.work_generator import WorkGenerator
from exact_boinc.studies.kind import Answer
from exact_boinc.studies.lifecycle import assimilate_some, issue, rebuild, status
from exact_boinc.studies.search import records
from exact_boinc.studies.search.decisions import get_state
from exact_boinc.studies.search.request import SearchRequest
from exact_boinc.studies.study import ResultError
from exact_core.jobs import run_job
from exact_core.search.budget import Budget
from tests.support.cli import exact
from tests.support.searches import small_request, small_search

NARROW = small_request("fast", layers={"width": 4})


def answers_of(search, count):
    jobs = [issue(search) for _ in range(count)]
    return [Answer(it.number, lambda it=it: run_job(it.content, search.pack())) for it in jobs]


def take_in(search, answers, most):
    sizes = []
    while answers:
        sizes.append(len(assimilate_some(search, answers[:most], trusted=False)))
        answers = answers[sizes[-1] :]
    return sizes


def test_a_batch_ends_as_its_results_would_one_by_one(loop):
    def outcome(most):
        search = small_search(loop.store, NARROW, engine="boinc", budget=Budget(48))
        sizes = [size for _ in range(3) for size in take_in(search, answers_of(search, 16), most)]
        state = loop.store.read(lambda connection: get_state(connection, search))
        assert "verified" in exact("verify", search.name, "--db", loop.project.store_url)
        return max(sizes), state, [(it.validation, it.inserted) for it in records.genomes(search)]

    (largest, *together), (_, *alone) = outcome(16), outcome(1)
    assert largest == 8
    assert together == alone


def test_a_bad_result_ends_a_batch_and_takes_the_blame_alone(loop):
    search = small_search(loop.store, NARROW, engine="boinc", budget=Budget(200))
    opening, first, second, third, *_ = answers_of(search, 16)
    take_in(search, [opening], 1)
    bad = Answer(third.number, lambda: b"garbage")
    assert assimilate_some(search, [first, second, bad], trusted=False) == ["merged"] * 2
    with pytest.raises(ResultError):
        assimilate_some(search, [bad, third], trusted=False)


def test_a_job_and_its_result_take_half_the_bytes(loop):
    def travelling(engine):
        search = small_search(
            loop.store, small_request("fast", layers={"width": 16}), engine=engine
        )
        take_in(search, answers_of(search, 1), 1)
        job = issue(search)
        assert rebuild(search, job.number).content == job.content
        result = run_job(job.content, search.pack())
        return len(gzip.compress(job.content, 6)) + len(gzip.compress(result, 6))

    assert travelling("boinc") < 0.5 * travelling("local")


def test_jobs_grow_longer_while_results_wait_for_the_server(backend, loop, generate, assimilate):
    request = SearchRequest(changes={"layers": {"width": 2}}, job_minutes=1e-4)
    search = small_search(loop.store, request, engine="boinc", budget=Budget(400))

    def operations():
        generate()
        return issue(search).cost.operations

    generate()
    backend.transition()
    done, *others = backend.workunits()
    for workunit in others[:2]:
        backend.send(backend.unsent(workunit)[0], 9)
    backend.compute(done)
    usual = operations()
    backend.sql("update result set received_time = received_time - 120 where received_time")
    assert operations() == pytest.approx(2 * usual, rel=0.1)
    assimilate()
    assert operations() == pytest.approx(usual, rel=0.1)


def test_work_generators_divide_the_searches(loop, queue, submit):
    searches = submit(), submit()
    WorkGenerator(loop, queue, 100, (2, 1)).do_pass()
    assert [it.progress().in_flight for it in searches] == [4, 0]
    WorkGenerator(loop, queue, 100, (2, 0)).do_pass()
    assert all(it.progress().in_flight for it in searches)


def test_housekeepers_divide_the_chores(loop):
    def has_written_the_page(place):
        housekeeper = Housekeeper(loop, shard=(2, place))
        housekeeper.do_pass()
        for queue in housekeeper.queues:
            queue.close()
        return loop.project.public_pages.exists()

    assert [has_written_the_page(place) for place in (1, 0)] == [False, True]


def test_a_healthy_search_ends_with_nothing_abandoned(loop):
    search = small_search(loop.store, NARROW, engine="boinc", budget=Budget(minutes=60))
    first, second = answers_of(search, 2)
    take_in(search, [first], 1)
    (progress := search.progress()).seconds = 3600
    loop.store.write(lambda connection: search.save(connection, progress))
    assert assimilate_some(search, [second], trusted=False) == ["ignored"]
    assert (status(search)["genomes_given_up"], search.progress().in_flight) == (0, 0)
