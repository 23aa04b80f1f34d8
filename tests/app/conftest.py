import pytest

from tests.support.slot import Slot


@pytest.fixture
def make_slot(tmp_path, app_bundle):
    slots = []

    def make(job, data, **options):
        slots.append(Slot(tmp_path / f"hôte {len(slots)}", app_bundle, job, data, **options))
        return slots[-1]

    yield make
    for slot in slots:
        slot.kill()
