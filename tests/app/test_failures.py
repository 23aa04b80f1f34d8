import errno

import pytest

from boinc_app.failures import describe, passing_shortage


def caught_while_reading(cell):
    try:
        try:
            float(cell)
        except ValueError as error:
            raise KeyError(cell) from error
    except KeyError as error:
        return error


def test_a_private_task_gives_the_place_of_an_error_but_none_of_its_text():
    error = caught_while_reading("warfarin")
    assert "warfarin" in describe(error, private=False)
    text = describe(error, private=True)
    assert "warfarin" not in text
    assert "KeyError" in text
    assert "in caught_while_reading" in text


@pytest.mark.parametrize(
    ("code", "reason"), [(errno.ENOSPC, "Waiting for free disk space"), (errno.EACCES, None)]
)
def test_a_full_disk_may_pass_but_other_errors_do_not(code, reason):
    assert passing_shortage(OSError(code, "")) == reason
