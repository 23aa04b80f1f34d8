"""From a messy folder, through a search and an export, to predictions in onnxruntime."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

from tests.support.cli import exact
from tests.support.datasets import write_messy_folder
from tests.support.manual import run_first_example


def test_from_a_messy_folder_to_onnxruntime(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_messy_folder(Path("photos"), per_class=60)
    write_messy_folder(Path("new"), per_class=12, skip=60)
    Path("photos/zéro/cut.jpg").write_bytes(Path("photos/zéro/1.JPG").read_bytes()[:300])
    Path("quick.toml").write_text("[training]\nepochs = 1\nimages_per_epoch = 1000\n")

    exact("run", "photos", "--size=16x14", "--genomes=4", "--workers=1", "--config=quick.toml")
    exact("export", "photos", "-o", "photos.model")
    exact("export", "photos", "-o", "photos.onnx")
    rows = list(csv.DictReader(io.StringIO(exact("predict", "photos.model", "new"))))
    assert len(rows) == 36

    # The manual's own code, which uses nothing of this package.
    manual = run_first_example("models.md")
    answers = manual["classify"]([row["input"] for row in rows])
    for row, (label, probability) in zip(rows, answers, strict=True):
        assert label == row["label"].removeprefix("'")
        assert probability == pytest.approx(float(row["probability"]), abs=1e-4)
    truth = [Path(row["input"]).parts[1] for row in rows]
    assert np.mean([label for label, _ in answers] == np.array(truth)) > 0.85
