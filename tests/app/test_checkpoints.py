import pytest

from boinc_app.checkpoints import Checkpoints
from exact_core import jobs
from exact_core.genome.recipe import Plan
from tests.support.networks import job_files, learnable_pack

JOB, DATA = job_files(learnable_pack(), plan=Plan(epochs=3), batch_size=16, hidden_dropout=0.2)


def another_jobs(_):
    return jobs.start(*job_files(learnable_pack(), seed=2)).checkpoint()


DAMAGE = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "one bit": lambda content: content[:900] + bytes([content[900] ^ 1]) + content[901:],
    "another job's": another_jobs,
}


@pytest.fixture
def saved(tmp_path):
    """The progress at the newest checkpoint, and at the one before."""
    run, marks = jobs.start(JOB, DATA), []
    for _ in range(3):
        for _ in range(4):
            run.advance()
        Checkpoints(tmp_path).save(run)
        marks.append(run.progress)
    return marks[2], marks[1]


def damage(path, how="cut short"):
    path.write_bytes(DAMAGE[how](path.read_bytes()))


def assert_resumes_at(progress, slot):
    run = Checkpoints(slot).resume(JOB, DATA)
    assert run.progress == progress
    while not run.done:
        run.advance()
    assert run.result() == jobs.run_job(JOB, DATA)


def test_the_newest_is_used_and_only_two_are_kept(tmp_path, saved):
    (tmp_path / ".checkpoint.77.partial").write_bytes(b"left by a kill")
    assert_resumes_at(saved[0], tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint", "checkpoint.previous"]


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_one_falls_back_to_the_one_before_then_to_the_start(tmp_path, saved, how):
    damage(tmp_path / "checkpoint", how)
    assert_resumes_at(saved[1], tmp_path)
    damage(tmp_path / "checkpoint.previous", how)
    assert_resumes_at(0, tmp_path)


def test_a_damaged_one_never_displaces_the_good_one(tmp_path, saved):
    damage(tmp_path / "checkpoint")
    checkpoints = Checkpoints(tmp_path)
    checkpoints.save(checkpoints.resume(JOB, DATA))
    damage(tmp_path / "checkpoint")
    assert_resumes_at(saved[1], tmp_path)
