import pytest

from boinc_app.init_data import threads_granted


@pytest.mark.parametrize(
    ("cpus", "threads"), [("1.000000", 1), ("4.000000", 4), ("2.5", 2), ("0.3", 1), ("64", 8)]
)
def test_a_task_takes_no_more_threads_than_the_client_has_cpus_for_it(tmp_path, cpus, threads):
    host = "<host_info><p_ncpus>128</p_ncpus></host_info>"
    (tmp_path / "init_data.xml").write_text(f"{host}\n<ncpus>{cpus}</ncpus>\n")
    assert threads_granted(tmp_path) == threads


def test_without_a_client_a_task_takes_one_thread(tmp_path):
    assert threads_granted(tmp_path) == 1
