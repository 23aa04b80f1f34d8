"""From tables, arrays and images to silos."""

import numpy as np
import pytest

from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.errors import ExactError
from exact_core.federated.rows import Rows
from exact_core.federated.settings import federation_settings
from exact_core.federated.silo_file import agreement_of, read_holdout, read_silo, write_silo
from exact_core.federated.silos import make_federation_data, make_site_silo, short_names
from tests.support.datasets import write_rows
from tests.support.silos import silo_file

SITES = ["10", "9", "2"]
NO_SITE = ReadOptions(ignore=("site",))


def table(path, numbers=range(600), header=("number", "dose", "site", "label")):
    """A row's first feature is about twice its number, from which its site and its label follow."""
    rows = [
        {
            "number": 2 * n + 0.5,
            "dose": n % 7 / 2,
            "site": SITES[n % 3],
            "label": "abcd"[n % 4],
            "age": 1,
        }
        for n in numbers
    ]
    return write_rows(path, [header, *([row[name] for name in header] for row in rows)])


def make(sources, options=NO_SITE, private=(), hidden="3,3,3", seed=0, inputs="adamw", **split):
    settings = federation_settings(
        {"hidden": hidden, "seed": seed, "inputs": inputs, "split": split}
    )
    return make_federation_data(sources, settings, options, private)


def numbers(rows):
    return np.array(rows.values[:: len(rows.values) // len(rows)], int) // 2


def silo_numbers(data):
    return [
        numbers(Rows.pooled([it.rows, it.test])) for it in map(read_silo, filter(None, data.silos))
    ]


@pytest.mark.parametrize("split", [{}, {"kind": "label-skewed"}, {"column": "site"}], ids=str)
def test_every_row_is_in_exactly_one_part_with_its_own_label(tmp_path, split):
    options = ReadOptions() if "column" in split else NO_SITE
    data = make([table(tmp_path / "all.csv")], options, **split)
    silos = list(map(read_silo, data.silos))
    parts = [part for silo in silos for part in (silo.rows, silo.test)]
    assert sum(map(len, parts[1::2])) == pytest.approx(150, abs=30)
    assert sorted(np.concatenate(list(map(numbers, parts)))) == list(range(600))
    assert all(list(numbers(part) % 4) == part.classes.tolist() for part in parts)
    assert set(map(agreement_of, silos)) == {agreement_of(read_silo(data.common))}
    assert not read_silo(data.common).rows


def test_an_even_split_keeps_the_classes_shares_and_follows_the_seed(tmp_path):
    source = table(tmp_path / "all.csv")
    for silo in silo_numbers(make([source])):
        assert list(np.bincount(silo % 4)) == [50] * 4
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
    first = table(tmp_path / "z.csv", range(0, 300, 3))
    second = table(tmp_path / "a.csv", range(1, 300, 3), ("label", "site", "dose", "number"))
    data = make([first, second], private=[2])
    assert data.silos[1] is None
    assert [set(silo % 3) for silo in silo_numbers(data)] == [{0}, {1}]


def test_silo_rows_caps_each_silo(tmp_path):
    data = make([table(tmp_path / "all.csv")], silo_rows=7)
    assert [len(set(silo)) for silo in silo_numbers(data)] == [7] * 3


def test_all_silos_may_be_private(tmp_path):
    assert make([table(tmp_path / "all.csv")], private=[1, 2, 3]).silos == [None] * 3


def test_arrays_are_divided_as_in_the_paper_and_standardised_on_the_probe_set(tmp_path):
    rows = np.arange(600)
    np.savez(tmp_path / "all.npz", x=np.stack([2 * rows, rows % 7, rows**0], 1), y=rows % 4)
    data = make([tmp_path / "all.npz"], ReadOptions(), inputs="adam")
    common, holdout = read_silo(data.common), read_holdout(data.holdout)
    parts = [numbers(it) for it in (common.probe, holdout.training, holdout.test)]
    assert list(map(len, parts)) == [60, 160, 80]
    assert sorted(np.concatenate(parts + silo_numbers(data))) == list(rows)
    seen = (np.reshape(common.probe.values, (-1, 3)) - common.schema.centres) * np.array(
        common.schema.factors
    )
    assert seen.mean(axis=0) == pytest.approx([0, 0, 0], abs=1e-6)
    assert seen.std(axis=0) == pytest.approx([1, 1, 0])


def test_images_stay_bytes_and_their_test_part_is_only_the_holdouts():
    images = load_images("mnist-sample")
    holdout = read_holdout(make(["mnist-sample"], ReadOptions(), inputs="adam").holdout)
    found = np.frombuffer(holdout.test.values, np.uint8).reshape(-1, 784)
    assert sorted(map(bytes, found)) == sorted(map(bytes, images.pixels[images.parts == 2]))
    assert (set(holdout.schema.centres), set(holdout.schema.factors)) == ({0}, {1})


def test_small_silos_of_images_are_centred_and_their_optimizers_tested_on_the_rest():
    data = make(["mnist-sample"], ReadOptions(), silo_rows=50)
    holdout, silo = read_holdout(data.holdout), read_silo(data.silos[0])
    assert (len(holdout.training), len(holdout.test), silo.count) == (0, 1998, 50)
    seen = (
        np.reshape(holdout.test.values, (-1, 784)) / 255 - silo.schema.centres
    ) * silo.schema.factors[0]
    assert (seen.mean(), seen.std()) == pytest.approx((0, 1), abs=0.05)


@pytest.mark.parametrize(
    ("files", "rows", "arguments", "cause"),
    [
        (1, range(8), {"hidden": [3] * 9}, "no row is left for silo 9"),
        (1, range(99), {"hidden": "3,0"}, "no width can be 0"),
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
    source = table(tmp_path / "ours.csv", [503, 507, 501], ("dose", "label", "number"))
    content = write_silo(make_site_silo(read_silo(common), source)[0])
    silo = read_silo(content)
    assert agreement_of(silo) == agreement_of(read_silo(common))
    rows = Rows.pooled([silo.rows, silo.test])
    assert dict(zip(numbers(rows), rows.classes, strict=True)) == {503: 3, 507: 3, 501: 1}

    (tmp_path / "ours.silo").write_bytes(content)
    assert make_site_silo(read_silo(common), tmp_path / "ours.silo") == (read_silo(content), ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"age,label\n1,a\n", "has none of the columns 'number', 'dose'"),
        (b"number,dose,label\n1,2,z\n", "labels are not among the agreed ones"),
        (silo_file(), "feature list"),
        (None, "holds no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sites_mismatch_is_refused_with_its_cause(tmp_path, common, content, cause):
    (tmp_path / "ours.csv").write_bytes(content or common)
    with pytest.raises(ExactError, match=cause):
        make_site_silo(read_silo(common), tmp_path / "ours.csv")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["d/processed.va.data", "d/processed.hungarian.data"], ["va", "hungarian"]),
        (["north/patients.csv", "south/patients.csv"], ["north", "south"]),
        (["a.csv", "a.xlsx"], ["csv", "xlsx"]),
        (["/data/ward 3.csv"], ["ward 3"]),
    ],
)
def test_sites_are_named_by_what_their_paths_differ_in(paths, names):
    assert short_names(paths) == names
