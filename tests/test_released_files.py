"""What earlier releases stored. Each archive in `released` was written by the release itself."""

import shutil
from pathlib import Path

import pytest

from exact_boinc.store.database import Store
from exact_boinc.studies.lifecycle import rebuild
from exact_boinc.studies.search.search import Search
from exact_core import jobs
from exact_core.formats.document import digest_of
from exact_core.formats.model import read_model, write_model
from tests.support.cli import exact

# The result of the job that is in flight, as that release computed it without a stop.
SIXTH_RESULT = "2f22a6371af2ca0c5ff53dc607b366b6428ec3f6d4d714101fc50327295e18fc"


@pytest.fixture
def released(tmp_path):
    """A `fast` search with five results and one job in flight, its model, and a checkpoint."""
    shutil.unpack_archive(Path(__file__).parent / "released" / "1.tar.xz", tmp_path)
    return tmp_path


def test_a_search_replays_and_goes_on_to_its_end(released):
    db = released / "search.db"
    for number in range(1, 6):
        assert "verified" in exact("verify", "kept", number, "--db", db)
    assert "12 evaluated" in exact("resume", "kept", "--workers", 1, "--db", db)


def test_a_model_is_exported_and_written_again_byte_for_byte(released):
    stored = (released / "best.model").read_bytes()
    exact("export", "kept", "--db", released / "search.db", "-o", released / "again.model")
    assert (released / "again.model").read_bytes() == write_model(read_model(stored)) == stored


def test_a_checkpoint_ends_in_the_same_result(released):
    with Store.open(released / "search.db") as store:
        search = Search.open(store, "kept")
        job, pack = rebuild(search, 6).content, search.pack()
    run = jobs.start(job, pack, (released / "genome-6.checkpoint").read_bytes())
    assert run.progress > 0
    while not run.done:
        run.advance()
    assert digest_of(run.result()) == SIXTH_RESULT
