"""What a draft leaves out, and the tables that do not fit a schema."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from exact_core.data.options import ReadOptions
from exact_core.errors import ExactError
from exact_core.federated.settings import federation_settings
from exact_core.federated.silo_file import read_silo
from exact_core.federated.silos import make_federation_data, make_site_silo
from exact_core.federated.sources import drafted
from exact_core.federated.tables.schema import Category
from exact_core.federated.tables.schema_file import schema_text
from tests.support.cli import exact, refusal

ROWS, OPTIONS = 240, ReadOptions(label="outcome")
MODEL = "--share", "model", "--rounds", 2, "--workers", 1


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(seed=0, **columns):
    rng = np.random.default_rng(seed)
    creatinine = rng.lognormal(0, 0.3, ROWS).round(3)
    usual = {"age": rng.integers(30, 86, ROWS), "creatinine": creatinine}
    outcome = (creatinine + rng.normal(0, 0.2, ROWS) > 1).astype(int)
    return pd.DataFrame(
        {**usual, "sex": rng.choice(["F", "M"], ROWS), "outcome": outcome, **columns}
    )


def saved(table, name="north.csv", **options):
    table.to_csv(name, index=False, **options)
    return name


def some(values):
    return np.random.default_rng(5).choice(values, ROWS)


def silos_of(*sources, table=None, **changes):
    settings = federation_settings({"share": "model", "hidden": [0] * 2, **changes})
    data = make_federation_data(sources, settings, OPTIONS, table=table)
    return read_silo(data.common), list(map(read_silo, data.silos))


UNFIT = {
    "who": (some([f"Person {n:c}{n}" for n in range(200, 280)]), "seldom repeat"),
    "Name": (np.repeat([f"Miller {n}" for n in range(8)], 30), ""),
    "MRN": (some(range(10**6, 10**7, 997)), ""),
    "hospitalid": (some(range(100, 130)), "names or ids"),
    "nr": (np.arange(ROWS) * 3 + 1000, "names or ids"),
    "doctor": (some(["Adams", "Baker", "Clark"]), "names or ids"),
    "seen": (some(["2021-03-01", "2021-03-02", "2021-04-17"]), "dates"),
    "left": (some(["1.3.2021", "12 Mar 2021", "23:10"]), "dates"),
    "day": (some(range(20210301, 20210328)), "dates"),
    "admission date": (some(range(44000, 44300)), "dates"),
    "rf": (some([f"{n} IU/mL" for n in range(12, 40)]), "a unit"),
    "dose": (some([*map(str, range(20)), *["high", "low"] * 3]), "mixed with text"),
    "lactate": ([None] * ROWS, "empty"),
}


@pytest.mark.parametrize("name", UNFIT)
def test_an_identifier_a_date_or_a_guess_is_left_out_with_its_reason(name):
    cells, reason = UNFIT[name]
    draft = drafted([saved(frame(**{name: cells}))], OPTIONS)
    assert [*draft.schema.columns] == ["age", "creatinine", "sex"]
    assert any(repr(name) in note and reason in note for note in draft.notes)


@pytest.mark.parametrize(
    "name", ["uric acid", "lipid", "thyroid", "body mass index", "birth weight"]
)
def test_a_measurement_is_no_identifier(name):
    assert name in drafted([saved(frame(**{name: some(range(20, 90))}))], OPTIONS).schema.numbers


@pytest.mark.parametrize(
    "codes", [["042", "42", "0389", "4019", "V30", "486"], [486, 4019, 5849, 25000, 41401, 99591]]
)
def test_codes_are_categories(codes):
    found = drafted([saved(frame(diagnosis=some(codes)))], OPTIONS).schema.columns["diagnosis"]
    assert isinstance(found, Category)
    assert set(found.categories) == set(map(str, codes))


def test_each_sites_code_for_a_gap_is_found():
    tables = frame(0), frame(1), frame(2)
    for table, code in zip(tables, (999, -9, 888), strict=True):
        table.loc[:9, "age"] = code
    names = [saved(table, f"{number}.csv") for number, table in enumerate(tables)]
    age = drafted(names, OPTIONS).schema.columns["age"]
    assert (age.missing, age.range) == (("-9", "888", "999"), (30, 85))


OTHERWISE = {
    "other units": ("creatinine", lambda it: it.assign(creatinine=it.creatinine * 88.4)),
    "smaller units": ("age", lambda it: it.assign(age=it.age / 10)),
    "other spellings": ("sex", lambda it: it.replace({"F": "female", "M": "male"})),
    "another name": ("creatinine", lambda it: it.rename(columns={"creatinine": "Creatinin"})),
    "a code for gaps": ("age", lambda it: it.assign(age=it.age.where(it.index > 9, 999))),
    "units in cells": ("age", lambda it: it.assign(age=it.age.astype(str) + " y")),
}


@pytest.mark.parametrize("way", OTHERWISE)
def test_a_table_that_means_something_else_is_refused_by_every_command(way):
    column, change = OTHERWISE[way]
    north, south = saved(frame()), saved(change(frame(1)), "south.csv")
    exact("federate", "schema", north, "--label", "outcome", "-o", "s.toml")
    assert repr(column) in refusal("federate", "run", north, south, "--schema", "s.toml", *MODEL)
    exact("federate", "run", north, "--schema", "s.toml", "--name", "f", *MODEL)
    exact("export", "f", "-o", "f.model")
    assert repr(column) in refusal("predict", "f.model", south)
    assert len(exact("predict", "f.model", south, "--ignore", column).splitlines()) == ROWS + 1
    if way not in ("a code for gaps", "units in cells"):
        said = refusal("federate", "run", north, south, "--label", "outcome", *MODEL)
        assert f"the sites disagree: {column!r}" in said


def test_a_few_sick_patients_and_a_single_one_fit():
    exact("federate", "run", saved(frame()), "--label", "outcome", "--name", "f", *MODEL)
    exact("export", "f", "-o", "f.model")
    sick = frame(1).assign(creatinine=lambda it: it.creatinine.where(it.index > 9, 9.5))
    for table in sick, sick.head(1):
        assert len(exact("predict", "f.model", saved(table)).splitlines()) == len(table) + 1


def test_a_table_without_a_header_may_lack_its_label():
    table = frame().assign(nr=range(ROWS))[["outcome", "age", "creatinine", "nr"]]
    exact("federate", "run", saved(table, header=False), "--label", 1, "--name", "f", *MODEL)
    exact("export", "f", "-o", "f.model")
    whole = exact("predict", "f.model", "north.csv")
    assert exact("predict", "f.model", saved(table.iloc[:, 1:], header=False)) == whole


@pytest.mark.parametrize("place", [0, 100])
@pytest.mark.parametrize("digits", [2, 3])
def test_one_stray_decimal_comma_is_refused(place, digits):
    cells = [f"{it:.{digits}f}" for it in frame().creatinine]
    cells[place] = "1,5"
    schema = drafted([saved(frame())], OPTIONS).schema
    with pytest.raises(ExactError, match="give --decimal"):
        silos_of(saved(frame(creatinine=cells)), table=schema)


def test_one_test_row_changes_no_other_row():
    common, _ = silos_of(saved(frame()))
    parts = "train", ["test"] + ["train"] * (ROWS - 1)
    plain, marked = (make_site_silo(common, saved(frame(split=it)))[0] for it in parts)
    rows = [{*map(bytes, np.reshape(it.rows.values, (len(it.rows), -1)))} for it in (plain, marked)]
    assert rows[1] <= rows[0]
    assert len(rows[0] - rows[1]) <= 1
    schema = drafted([saved(frame(split=some(["train", "test"])))], OPTIONS).schema
    _, silos = silos_of("north.csv", table=schema)
    assert sum(len(it.test) for it in silos) == (some(["train", "test"]) == "test").sum()


@pytest.mark.parametrize("name", ["patient_id", "Record ID", "whose"])
def test_patients_are_whole_in_one_part_of_one_silo(name):
    people = frame().head(40).assign(**{name: [f"P{n}" for n in range(40)]})
    people["creatinine"] = 1 + np.arange(40) / 64
    visits = people.sample(ROWS, replace=True, random_state=0).assign(age=frame(1).age.to_numpy())
    common, silos = silos_of(saved(visits))
    assert common.schema.table.group == name
    assert b"P1" not in schema_text(common.schema.table)
    parts = [rows for silo in silos for rows in (silo.rows, silo.test)]
    traits = [set(np.reshape(it.values, (len(it), -1))[:, 1]) for it in parts]
    assert sum(map(len, traits)) == len(set().union(*traits))
    assert sum(len(it.patients) for it in parts) == visits[name].nunique()


def test_patients_that_a_schema_does_not_know_of_are_asked_about():
    common, _ = silos_of(saved(frame()))
    site = saved(frame(1, subject=np.arange(ROWS) // 4))
    with pytest.raises(ExactError, match="--group 'subject'"):
        make_site_silo(common, site)
    silo, _ = make_site_silo(common, site, ReadOptions(group="subject"))
    assert {len(rows) for rows in silo.rows.patients} == {4}


def test_inspect_and_a_federation_read_the_same_classes_and_rows():
    table = frame(outcome=some(["0042", "042", "4280", "NA"]))
    table.loc[:20, "age"] = None
    said = exact("data", "inspect", saved(table), "--label", "outcome", "--json")
    common, silos = silos_of("north.csv")
    assert common.schema.labels == ("0042", "042", "4280")
    assert f'"examples": {sum(it.count for it in silos)}' in said
    assert all(f'"{label}"' in said for label in common.schema.labels)


def test_ignored_columns_may_share_a_name():
    table = frame(a="Complete", b="Complete").rename(columns={"a": "Done?", "b": "Done?"})
    options = ReadOptions(label="outcome", ignore=("Done?",))
    assert len(drafted([saved(table)], options).schema.columns) == 3


def test_the_schema_command_names_what_it_cannot_read_and_keeps_an_edited_file():
    Path("north.sav").write_bytes(b"$FL2")
    assert "north.sav is not a table" in refusal("federate", "schema", "north.sav", "-o", "s.toml")
    command = "federate", "schema", saved(frame()), "--label", "outcome", "-o", "s.toml"
    Path("s.toml").write_text("edited")
    refusal(*command)
    assert Path("s.toml").read_text() == "edited"
    exact(*command, "--yes")
    assert "creatinine" in Path("s.toml").read_text()


def test_an_epsilon_is_refused_with_what_came_from_the_rows():
    run = "federate", "run", *MODEL, "--epsilon", 3
    assert "needs a --schema" in refusal(*run, saved(frame()), "--label", "outcome")
    exact("federate", "schema", "north.csv", "--label", "outcome", "-o", "s.toml")
    for table in frame()[::-1], pd.concat([frame(), frame(1)]):
        assert "drafted from the rows" in refusal(*run, saved(table), "--schema", "s.toml")
    exact(*run, saved(frame(1)), "--schema", "s.toml")
    np.savez("a.npz", x=frame()[["age", "creatinine"]], y=frame().outcome)
    assert "a scaling that come from the rows" in refusal(*run, "a.npz")


def test_too_many_sites_are_refused_and_two_have_no_median():
    table = pd.concat([frame()] * 5).assign(site=np.arange(5 * ROWS) % 1001)
    run = "federate", "run", saved(table), "--label", "outcome", *MODEL
    assert "1,001 sites" in refusal(*run, "--silo-column", "site")
    assert "three silos" in refusal(*run, "--hidden", "0,0", "--aggregate", "median")


@pytest.mark.parametrize("slip", ["lived.", "'lived'", "\uff4c\uff49\uff56\uff45\uff44"])
def test_a_typists_slip_makes_no_class(slip):
    table = frame(outcome=some(["lived", "died"]))
    clean = silos_of(saved(table))[1]
    table.loc[table.index[table.outcome == "lived"][0], "outcome"] = slip
    common, silos = silos_of(saved(table))
    assert common.schema.labels == ("died", "lived")
    assert [it.rows for it in silos] == [it.rows for it in clean]
