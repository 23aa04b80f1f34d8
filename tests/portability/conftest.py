"""Builds are kept in build/, so a second run is far quicker than the first."""

import pytest

from bundling.commands import MissingProgramError
from tests.support.system import missing


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call():
    try:
        return (yield)
    except MissingProgramError as error:
        missing(error.name, error.remedy)
