"""Tables with text and gaps, and their schema."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from exact_core.data.options import ReadOptions
from exact_core.errors import ExactError
from exact_core.federated.sources import drafted
from exact_core.federated.tables.encoding import labelled
from exact_core.federated.tables.raw import read_table_for
from exact_core.federated.tables.schema import Category, Number
from exact_core.federated.tables.schema_file import load_schema, schema_text
from tests.support.clinics import HEADER, clinic, write_clinics
from tests.support.datasets import write_rows

SCHEMA = """\
label = "outcome"
classes = {healthy = [0], ill = [1, 2, "dead"]}
columns.age = {type = "number", range = [20, 80], missing = [999]}
columns.ward = {type = "category", categories = ["None", "ICU", 3]}
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def schema_of(text=SCHEMA):
    Path("schema.toml").write_text(text)
    return load_schema(Path("schema.toml"))


def read(text, schema=None):
    Path("site.csv").write_text(text, encoding="utf-8")
    schema = schema or schema_of()
    return labelled(read_table_for(schema, "site.csv", ReadOptions()), schema)


def test_a_draft_finds_types_ranges_and_the_values_for_gaps():
    schema, notes, _ = drafted(write_clinics(), ReadOptions(label="outcome"))
    assert schema.classes == {"ill": ("ill",), "well": ("well",)}
    assert schema.columns["pain"] == Category(categories=("dull", "none", "sharp"))
    assert schema.columns["cholesterol"] == Number(range=(150, 350), typical=240, missing=("0",))
    assert schema.columns["age"].missing == ()
    assert notes[-1].endswith("left out 'id': names or ids")
    assert schema_of(schema_text(schema).decode()) == schema


def test_a_draft_names_no_rare_value_and_no_outlier():
    rows = clinic(200, 0)
    rows[0][1], rows[0][3] = 117, "Mrs Miller's own words"
    schema, *_ = drafted([write_rows(Path("a.csv"), [HEADER, *rows])], ReadOptions(label="outcome"))
    assert b"Miller" not in schema_text(schema)
    assert schema.columns["age"].range[1] <= 100


def test_every_cell_has_its_right_value_and_no_gap_loses_a_row():
    data = read("Ward,AGE,outcome\nicu,30,0\nnone,> 89,1.0\n3.0,999,Dead\n?,old,2\nER,,0\nICU,5,\n")
    assert data.feature_names == (
        *("age", "ward=None", "ward=ICU", "ward=3"),
        *("age is missing", "ward is missing"),
    )
    assert data.features.tolist() == [
        [30, 0, 1, 0, 0, 0],
        [80, 1, 0, 0, 0, 0],
        [50, 0, 0, 1, 1, 0],
        [50, 0, 0, 0, 1, 1],
        [50, 0, 0, 0, 1, 1],
    ]
    assert data.classes.tolist() == [0, 1, 1, 1, 0]
    for remark in "row 5: 'old' in 'AGE' is no number", "row 6: 'ER'", "1 row without a label (7)":
        assert remark in " ".join(data.notes)


def test_a_site_may_lack_a_column_and_a_class():
    data = read("age,bed,outcome\n30,4,0\n")
    assert (data.features.tolist(), data.labels) == ([[30, 0, 0, 0, 0, 1]], ("healthy", "ill"))
    assert "lacks 'ward'" in data.notes[0]


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_csv("a.csv", index=False, sep=";", decimal=",") or "a.csv",
        lambda frame: frame.to_csv("a.tsv", sep="\t", na_rep="NA", encoding="utf-8-sig") or "a.tsv",
        lambda frame: frame.to_excel("a.xlsx", index=False, startrow=2) or "a.xlsx",
        lambda frame: frame.to_parquet("a.parquet") or "a.parquet",
        lambda frame: frame[frame.columns[::-1]].to_csv("a.csv.gz", index=False) or "a.csv.gz",
    ],
    ids=["semicolons", "tabs", "workbook", "parquet", "reversed"],
)
def test_a_table_as_programs_save_it_gives_the_clean_ones_features(save):
    [clean] = write_clinics(names=["clean"])
    schema, *_ = drafted([clean], options := ReadOptions(label="outcome"))
    saved = save(pd.read_csv(clean, na_values="?"))
    assert drafted([saved], options)[0] == schema
    found = (labelled(read_table_for(schema, it, options), schema) for it in (clean, saved))
    np.testing.assert_array_equal(*(data.features for data in found))


def test_a_table_without_a_header_may_begin_with_a_row_of_gaps():
    Path("a.data").write_text(
        "60,?,?,?,?,0\n" + "".join(f"{n}.5,1,2,{n},4,{n % 2}\n" for n in range(20))
    )
    schema, *_ = drafted(["a.data"], options := ReadOptions(label="6"))
    assert len(labelled(read_table_for(schema, "a.data", options), schema)) == 21


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[20, 80]", "[80, 20]", "lower end first"),
        ("[20, 80]", "[20, inf]", "range"),
        ('"number"', '"date"', "date"),
        ("missing", "mising", "mising"),
        ('"ICU", 3', '"ICU", "icu"', "'icu' is listed twice under ward"),
        ("[0]", "[1.0]", "'1' is listed twice under classes"),
        ("columns.age", "columns.Outcome", "'outcome' is listed twice under columns"),
        ("label =", "label", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_schema_is_named(old, new, cause):
    with pytest.raises(ExactError, match=f"schema.toml: .*{cause}"):
        schema_of(SCHEMA.replace(old, new))
