import json
import subprocess
import sys

import numpy as np
import pytest

import exact_boinc
from tests.support.cli import exact
from tests.support.datasets import noise
from tests.support.manual import run_first_example

QUICK = {
    "genomes": 2,
    "workers": 1,
    "settings": {"training": {"images_per_epoch": 640, "shift": 0}},
}
CLASSES = np.arange(90) % 3


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stripes(seed=0):
    """The class is the colour of a bright row."""
    images = noise(len(CLASSES), 6, 8, 3, seed=seed) // 2
    images[np.arange(len(CLASSES)), 2, :, CLASSES] = 255
    return images


def test_from_arrays_to_predictions_and_files(capsys):
    labels = np.array([1, 5, 20])[CLASSES]
    model = exact_boinc.search(stripes() / 255, labels, name="stripes", **QUICK)
    assert "2 of 2 genomes" in capsys.readouterr().err
    assert (model.shape, model.labels.tolist()) == ((3, 6, 8), [1, 5, 20])
    new = stripes(seed=1) / 255
    assert np.array_equal(model.predict(new), labels)
    assert model.status.items() <= json.loads(exact("status", "stripes", "--json")).items()

    model.save("stripes.model")
    loaded = exact_boinc.load_model("stripes.model")
    assert np.array_equal(loaded.probabilities(new), model.probabilities(new))


def test_it_is_the_search_that_the_command_runs(tmp_path, capsys):
    labels = np.array(["1", "2", "3"])[CLASSES]
    test = stripes(seed=1)[:12], labels[:12]
    model = exact_boinc.search(stripes(), labels, test=test, seed=3, progress=False, **QUICK)
    assert capsys.readouterr() == ("", "")
    assert model.labels.tolist() == ["1", "2", "3"]
    assert model.status["test_images"] == 12

    np.savez("same.npz", x=stripes(), y=labels, x_test=test[0], y_test=test[1])
    (tmp_path / "quick.toml").write_text("[training]\nimages_per_epoch = 640\nshift = 0\n")
    exact("run", "same.npz", "--config=quick.toml", "--genomes=2", "--workers=1", "--seed=3")
    assert json.loads(exact("status", "same", "--json"))["best"] == model.status["best"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": CLASSES[1:]}, "90 examples but 89 labels"),
        ({"labels": [None, *CLASSES[1:]]}, "labels are missing"),
        ({"labels": None}, "found no labels"),
        ({"images": [noise(3, 3), noise(4, 4)]}, "every image of one shape"),
        ({"images": "a folder"}, "has its own labels"),
        ({"images": [["a", "folder"]]}, "not real numbers"),
        ({"test": (stripes()[:0], [])}, "the test data holds no examples"),
        ({"settings": {"populaton": {}}}, "did you mean population"),
        ({"preset": "slow"}, "no preset 'slow'"),
        ({"minutes": 0}, "more than 0 minutes"),
        ({"workers": 0}, "workers must be 1 or more"),
    ],
)
def test_refusals_come_before_a_store_is_made(tmp_path, changes, message):
    with pytest.raises(exact_boinc.ExactError, match=message):
        exact_boinc.search(**{"images": stripes(), "labels": CLASSES, **QUICK, **changes})
    assert not list(tmp_path.iterdir())


def packages_loaded(*statements):
    """For each statement, the packages that a fresh interpreter has loaded once it is done."""
    show = "print(*{name.partition('.')[0] for name in sys.modules})"
    program = "import sys\n" + "".join(f"{statement}\n{show}\n" for statement in statements)
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    return [set(line.split()) for line in output.splitlines()]


def test_libraries_are_loaded_only_when_needed():
    exact_boinc.search(stripes(), CLASSES, progress=False, **QUICK).save("stripes.model")
    loaded = packages_loaded(
        "import exact_boinc",
        "model = exact_boinc.load_model('stripes.model')",
        "import numpy; model.predict(numpy.zeros((1, 6, 8, 3), 'uint8')); model.save('copy.model')",
        "exact_boinc.open_study('arrays').status()",
        "model.save('stripes.onnx')",
    )
    heavy = {"numpy", "sqlalchemy", "onnx", "torch", "click", "flask"}
    assert [packages & heavy for packages in loaded] == [
        set(),
        {"numpy"},
        {"numpy"},
        {"numpy", "sqlalchemy"},
        {"numpy", "sqlalchemy", "onnx"},
    ]


@pytest.mark.parametrize("progress", [True, False])
def test_a_search_loads_no_command_line_and_no_daemon(progress, capfd):
    np.savez("stripes.npz", images=stripes(), labels=CLASSES)
    [packages] = packages_loaded(
        "import numpy, exact_boinc\n"
        f"exact_boinc.search(**numpy.load('stripes.npz'), progress={progress}, **{QUICK})"
    )
    assert not packages & {"click", "exact_cli", "daemons"}
    assert ("2 of 2 genomes" in capfd.readouterr().err) == progress
    assert json.loads(exact("status", "arrays", "--json"))["state"] == "finished"


@pytest.mark.parametrize(
    ("whole", "real"), [(np.int64, np.float64), (np.uint8, np.float32), (np.int32, np.int16)]
)
def test_numpy_numbers_do_what_pythons_do(whole, real):
    def stored_status(name, whole, real):
        numbers = {"genomes": whole(2), "minutes": real(9), "seed": whole(3), "workers": whole(1)}
        exact_boinc.search(stripes(), CLASSES, name=name, progress=False, **QUICK | numbers)
        return json.loads(exact("status", name, "--json"))

    found = stored_status("numpy", whole, real)
    assert (found["budget"], found["seed"]) == ({"genomes": 2, "minutes": 9}, 3)
    assert found["best"] == stored_status("python", int, float)["best"]


def test_the_manuals_example():
    example = run_first_example("python.md")
    assert np.array_equal(example["predicted"], example["labels"][250:])
