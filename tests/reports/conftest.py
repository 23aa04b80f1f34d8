import pytest

from exact_boinc.store.database import Store


@pytest.fixture
def store(tmp_path):
    """SQLite alone, since views have no SQL of their own."""
    with Store.open(tmp_path / "exact.db", create=True) as opened:
        yield opened
