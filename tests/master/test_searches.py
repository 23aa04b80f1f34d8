from daemons.master.exchange import assignment, hand_out, take_in
from daemons.master.search import open_search
from exact_core.formats.job import read_job
from exact_core.jobs import run_job
from exact_core.limits import MAX_LEARNED_WEIGHTS
from exact_core.metaopt.optimizer import Optimizer
from tests.support.searches import small_search


def test_a_learned_optimizer_is_stored_and_goes_into_every_job(store):
    optimizer = Optimizer.untrained("adam", 0.01, seed=1)
    small_search(store, name="learned", optimizer=optimizer)
    search = open_search(store, "learned")
    assert search.settings.max_weights == MAX_LEARNED_WEIGHTS
    for _ in range(2):
        job = hand_out(search)
        assert read_job(job.job).optimizer == optimizer
        assert take_in(search, job.number, run_job(job.job, search.pack())) == "inserted"
        assert assignment(search, job.number) == job
    assert read_job(hand_out(small_search(store)).job).optimizer is None
