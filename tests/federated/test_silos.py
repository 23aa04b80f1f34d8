"""From tables and images to silos."""

import numpy as np
import pytest

from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.errors import ExactError
from exact_core.federated.settings import federation_settings
from exact_core.federated.silo_file import agreement_of, read_holdout, read_silo
from exact_core.federated.silos import make_federation_data, make_site_silo
from tests.support.datasets import write_rows
from tests.support.silos import silo_file

SITES = ["10", "9", "2"]
NO_SITE = ReadOptions(ignore=("site",))


def table(path, numbers=range(600), header=("number", "dose", "site", "label")):
    """A row's first feature is its number, from which its site and its label follow."""
    rows = [
        {"number": n, "dose": n % 7 / 2, "site": SITES[n % 3], "label": "abcd"[n % 4], "age": 1}
        for n in numbers
    ]
    return write_rows(path, [header, *([row[name] for name in header] for row in rows)])


def make(sources, options=NO_SITE, private=(), hidden="3,3,3", seed=0, **split):
    settings = federation_settings({"hidden": hidden, "seed": seed, "split": split})
    return make_federation_data(sources, settings, options, private)


def numbers(rows):
    return np.array(rows.values[::2], int)


def silo_numbers(data):
    return [numbers(read_silo(file).rows) for file in data.silos if file]


@pytest.mark.parametrize("split", [{}, {"kind": "label-skewed"}, {"column": "site"}], ids=str)
def test_every_row_is_in_exactly_one_part_with_its_own_label(tmp_path, split):
    options = ReadOptions() if "column" in split else NO_SITE
    data = make([table(tmp_path / "all.csv")], options, **split)
    holdout, silos = read_holdout(data.holdout), list(map(read_silo, data.silos))
    parts = [silos[0].probe, holdout.training, holdout.test, *(silo.rows for silo in silos)]
    assert list(map(len, parts[:3])) == [60, 160, 80]
    assert sorted(np.concatenate(list(map(numbers, parts)))) == list(range(600))
    assert all(list(numbers(part) % 4) == part.classes.tolist() for part in parts)
    assert set(map(agreement_of, silos)) == {agreement_of(read_silo(data.common))}
    assert not read_silo(data.common).rows


def test_an_even_split_keeps_the_classes_shares_and_follows_the_seed(tmp_path):
    source = table(tmp_path / "all.csv")
    for silo in silo_numbers(make([source])):
        assert list(np.bincount(silo % 4)) == [25] * 4
    assert make([source]) == make([source]) != make([source], seed=1)


@pytest.mark.parametrize(
    ("silos", "homes"), [(2, [[0, 2], [1, 3]]), (6, [[0], [1], [2], [3], [0], [1]])]
)
def test_label_skewed_silos_hold_mostly_their_own_classes(tmp_path, silos, homes):
    data = make([table(tmp_path / "all.csv")], hidden=[3] * silos, kind="label-skewed")
    for silo, home in zip(silo_numbers(data), homes, strict=True):
        assert 0.85 < np.isin(silo % 4, home).mean() < 1


def test_a_column_gives_each_of_its_values_a_silo_in_their_order(tmp_path):
    data = make([table(tmp_path / "all.csv")], ReadOptions(), column="Site")
    assert [set(silo % 3) for silo in silo_numbers(data)] == [{2}, {1}, {0}]


def test_more_sites_than_silos_are_shared_out_whole(tmp_path):
    data = make([table(tmp_path / "all.csv")], ReadOptions(), hidden="3,3", column="site")
    first, second = (set(silo % 3) for silo in silo_numbers(data))
    assert sorted([*first, *second]) == [0, 1, 2]


def test_each_file_is_a_public_silo_whatever_its_order_of_columns(tmp_path):
    first = table(tmp_path / "z.csv", range(100))
    second = table(tmp_path / "a.csv", range(100, 300), ("label", "site", "dose", "number"))
    data = make([first, second], private=[2])
    assert data.silos[1] is None
    assert [set(silo >= 100) for silo in silo_numbers(data)] == [{False}, {True}]


def test_silo_rows_caps_each_silo(tmp_path):
    data = make([table(tmp_path / "all.csv")], silo_rows=7)
    assert [len(set(silo)) for silo in silo_numbers(data)] == [7] * 3


def test_all_silos_may_be_private(tmp_path):
    assert make([table(tmp_path / "all.csv")], private=[1, 2, 3]).silos == [None] * 3


def test_a_table_is_standardised_on_the_probe_set(tmp_path):
    source = table(tmp_path / "all.csv", header=("number", "dose", "age", "site", "label"))
    common = read_silo(make([source]).common)
    seen = (np.reshape(common.probe.values, (-1, 3)) - common.schema.centres) * np.array(
        common.schema.factors
    )
    assert seen.mean(axis=0) == pytest.approx([0, 0, 0], abs=1e-6)
    assert seen.std(axis=0) == pytest.approx([1, 1, 0])


def test_images_stay_bytes_and_their_test_part_is_only_the_holdouts():
    images = load_images("mnist-sample")
    holdout = read_holdout(make(["mnist-sample"], ReadOptions()).holdout)
    found = np.frombuffer(holdout.test.values, np.uint8).reshape(-1, 784)
    assert sorted(map(bytes, found)) == sorted(map(bytes, images.pixels[images.parts == 2]))
    assert (set(holdout.schema.centres), set(holdout.schema.factors)) == ({0}, {1})


@pytest.mark.parametrize(
    ("files", "rows", "arguments", "cause"),
    [
        (1, range(4), {}, "too few rows"),
        (1, range(10), {"hidden": [3] * 9}, "no row is left for silo 6"),
        (1, range(0, 400, 4), {}, "same label"),
        (1, range(99), {"private": [4]}, "no silo 4"),
        (1, range(99), {"hidden": "1000x1000"}, "the limit is 700,000"),
        (1, range(99), {"column": "site", "kind": "label-skewed"}, "both a column and"),
        (1, range(99), {"column": "site", "hidden": [3] * 4}, r"3 sites \(2, 9, 10\) for 4"),
        (2, range(99), {}, "2 files for 3 public silos"),
        (3, range(99), {}, "given more than once"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(tmp_path, files, rows, arguments, cause):
    with pytest.raises(ExactError, match=cause):
        make([table(tmp_path / "all.csv", rows)] * files, **arguments)


@pytest.fixture
def common(tmp_path):
    return make([table(tmp_path / "public.csv")], private=[1]).common


def test_a_sites_table_takes_the_agreed_features_labels_and_probe_set(tmp_path, common):
    source = table(tmp_path / "ours.csv", [703, 707, 701], ("dose", "label", "number"))
    content, _ = make_site_silo(common, source)
    silo = read_silo(content)
    assert agreement_of(silo) == agreement_of(read_silo(common))
    assert (list(numbers(silo.rows)), list(silo.rows.classes)) == ([703, 707, 701], [3, 3, 1])

    (tmp_path / "ours.silo").write_bytes(content)
    assert make_site_silo(common, tmp_path / "ours.silo") == (content, ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"number,label\n1,a\n", "missing: dose"),
        (b"number,dose,age,label\n1,2,3,a\n", "not among the agreed ones: age"),
        (b"number,dose,label\n1,2,z\n", "labels are not among the agreed ones"),
        (silo_file(), "feature list"),
        (None, "holds no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sites_mismatch_is_refused_with_its_cause(tmp_path, common, content, cause):
    (tmp_path / "ours.csv").write_bytes(content or common)
    with pytest.raises(ExactError, match=cause):
        make_site_silo(common, tmp_path / "ours.csv")
