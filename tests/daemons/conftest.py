import pytest

from daemons.assimilator import Assimilator
from daemons.boinc.queue import AppQueue
from daemons.boinc.suite import CNN_APP
from daemons.work_generator import WorkGenerator
from exact_boinc.studies.search.search import Budget
from tests.support.searches import small_search, small_settings


@pytest.fixture
def queue(backend):
    opened = AppQueue(backend.project, CNN_APP.name)
    yield opened
    opened.close()


@pytest.fixture
def submit(loop):
    def create(genomes=100, minutes=None, population=4, **changes):
        settings = small_settings(population={"size": population}, **changes)
        return small_search(loop.store, settings, engine="boinc", budget=Budget(genomes, minutes))

    return create


@pytest.fixture
def generate(loop, queue):
    return lambda cushion=100: WorkGenerator(loop, queue, cushion).do_pass()


@pytest.fixture
def assimilate(loop, queue):
    return lambda **options: Assimilator(loop, queue, **options).do_pass()


@pytest.fixture
def search(submit):
    """A search of a single genome."""
    return submit(genomes=1)


@pytest.fixture
def workunit(backend, search, generate):
    """The workunit of `search`, with two unsent tasks."""
    generate()
    backend.transition()
    return backend.workunits()[0]
