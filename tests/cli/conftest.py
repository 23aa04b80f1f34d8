import numpy as np
import pytest

from tests.support.datasets import write_idx


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def bars(tmp_path_factory):
    """An IDX folder of noisy 10x12 images, with a bright row at one of three heights."""
    folder = tmp_path_factory.mktemp("data") / "bars"
    folder.mkdir()
    for part, count in ("train", 600), ("t10k", 90):
        labels = np.arange(count, dtype=np.uint8) % 3
        images = np.random.default_rng(count).integers(0, 180, (count, 10, 12), np.uint8)
        images[np.arange(count), 1 + 3 * labels] += 70
        write_idx(folder / f"{part}-images-idx3-ubyte", images)
        write_idx(folder / f"{part}-labels-idx1-ubyte", labels)
    return folder
