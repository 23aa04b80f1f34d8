"""A site's file reaches a round's job, and nothing in it reaches stderr."""

from dataclasses import replace

import pytest

from boinc_app.failures import TaskError, describe
from boinc_app.private_data import read_private_silo
from daemons.boinc.suite import PRIVATE_DATA_FLAG
from exact_core.exit_status import ExitStatus
from exact_core.federated.rows import Rows
from exact_core.jobs import run_job
from tests.support.networks import job_files, learnable_pack
from tests.support.silos import SCHEMA, clusters, first_job, silo_file, small_request

SILO = silo_file()
JOB = first_job(small_request(), SILO, private=True)
OTHER_FEATURES = silo_file(schema=replace(SCHEMA, features=("warfarin", *SCHEMA.features[1:])))
OTHER_LABELS = silo_file(schema=replace(SCHEMA, labels=("a", "b", "warfarin")))


@pytest.fixture
def files(tmp_path):
    """None stands for a file that is missing."""

    def write(*contents):
        paths = [tmp_path / f"warfarin {number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if content is not None:
                path.write_bytes(content)
        return paths

    return write


def test_the_file_that_fits_the_job_is_taken(files):
    assert read_private_silo(JOB, files(None, OTHER_LABELS, b"x", SILO)) == SILO


def test_an_unforeseen_error_of_a_private_task_quotes_nothing():
    error = ValueError("warfarin")
    assert "warfarin" in describe(error, private=False)
    assert describe(error, private=True).startswith("ValueError; details are withheld")
    assert "warfarin" not in describe(error, private=True)


REFUSALS = {
    "gives no --private-data": ([], ExitStatus.NO_PRIVATE_FILE),
    "cannot read it: No such file": ([None], ExitStatus.NO_PRIVATE_FILE),
    "1: it is not a whole silo file": ([b"age,drug\n71,warfarin\n"], ExitStatus.NOT_A_SILO_FILE),
    "2: it is not a whole silo file": ([None, b"exact warfarin 1\n"], ExitStatus.NOT_A_SILO_FILE),
    "not a whole silo file": ([SILO[:-1]], ExitStatus.NOT_A_SILO_FILE),
    "is the common file": ([silo_file(rows=Rows.none())], ExitStatus.NOT_A_SILO_FILE),
    "feature list": ([OTHER_FEATURES, None], ExitStatus.NOT_AS_AGREED),
    "label list": ([OTHER_LABELS], ExitStatus.NOT_AS_AGREED),
    "probe set": ([silo_file(probe=clusters(9))], ExitStatus.NOT_AS_AGREED),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause_but_no_content_or_path(files, cause):
    contents, status = REFUSALS[cause]
    with pytest.raises(TaskError, match=cause) as refusal:
        read_private_silo(JOB, files(*contents))
    assert refusal.value.status == status
    assert "warfarin" not in str(refusal.value)


@pytest.mark.boinc_client
class TestFrozenApp:
    def test_a_refusal_is_all_that_goes_to_the_server(self, make_slot, files):
        slot = make_slot(JOB, None)
        status = slot.run(PRIVATE_DATA_FLAG, *files(OTHER_FEATURES))
        assert (status, slot.finished) == (ExitStatus.NOT_AS_AGREED, True)
        assert "Error: private file 1: the silo file's feature list" in slot.stderr
        assert "warfarin" not in slot.stderr

    def test_a_public_round_on_a_sites_host_uses_the_public_rows(self, make_slot, files):
        public = silo_file(seed=2)
        job = first_job(small_request(), public)
        slot = make_slot(job, public)
        assert slot.run(PRIVATE_DATA_FLAG, *files(SILO)) == 0
        assert slot.result == run_job(job, public)

    def test_no_other_kind_of_job_gets_the_file(self, make_slot, files):
        """Its result would hold a model's weights."""
        job, pack = job_files(learnable_pack())
        slot = make_slot(job, None)
        assert slot.run(PRIVATE_DATA_FLAG, *files(pack)) == ExitStatus.NOT_AS_AGREED
        assert "this job is no federation's" in slot.stderr
