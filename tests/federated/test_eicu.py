"""eICU's tables."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from exact_core.data.options import DEFAULT_OPTIONS
from exact_core.errors import DataError
from exact_core.federated.eicu import read_eicu
from exact_core.federated.settings import federation_settings
from exact_core.federated.silo_file import read_holdout, read_silo
from exact_core.federated.silos import make_federation_data, make_site_silo
from tests.support.system import shared_dataset

PATIENTS = """patientunitstayid,apacheadmissiondx,hospitalid,unitdischargestatus
3,"Rhythm disturbance (atrial, ventricular)",59,Alive
1,"",60,Expired
2,Sepsis,59,""
4,Sepsis,60,Alive
"""
MEDICATION = """medicationid,patientunitstayid,drugname,dosage
10,3,"HEPARIN 5,000 UNITS",1
11,1,aspirin  81 MG,1
12,3,ASPIRIN 81 MG,
13,3,,2
14,2,INSULIN,1
15,1,ASPIRIN 81 MG,1
"""


def eicu(folder, patients=PATIENTS, medication=MEDICATION):
    folder.mkdir(exist_ok=True)
    (folder / "patient.csv").write_text(patients)
    (folder / "medication.csv.gz").write_bytes(gzip.compress(medication.encode()))
    return folder


def indicators(folder, drugs=1400):
    stays = read_eicu(folder, DEFAULT_OPTIONS)
    return stays.indicators(stays.commonest_drugs(drugs))


@pytest.mark.parametrize(
    "resave",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("patientunitstayid", "patientUnitStayID"),
        lambda text: text.replace(",,", ",NULL,").replace(',""', ",NULL"),
    ],
    ids=["as published", "from Windows", "camel case", "from a database"],
)
def test_stays_become_drug_indicators_and_discharge_status(tmp_path, resave):
    data = indicators(eicu(tmp_path, resave(PATIENTS), resave(MEDICATION)))
    assert data.feature_names == ("ASPIRIN 81 MG", "HEPARIN 5,000 UNITS")
    assert data.features.tolist() == [[1, 0], [1, 1], [0, 0]]
    assert [data.labels[label] for label in data.classes] == ["Expired", "Alive", "Alive"]
    assert data.silo_keys == ("60", "59", "60")
    assert "1 stay with no hospital or status, 1 order with no drug name and 1" in data.notes[0]


@pytest.mark.parametrize("stay", ["141000.0", '"141,000"', "141.000", "141 000", '"141.000,00"'])
def test_a_stay_is_found_however_a_spreadsheet_spells_its_id(tmp_path, stay):
    folder = eicu(tmp_path, PATIENTS + "141000,,59.0,Alive\n", MEDICATION + f"16,{stay},ZINC,1\n")
    data = indicators(folder)
    assert data.features[:, data.feature_names.index("ZINC")].tolist() == [0, 1, 0, 0]
    assert data.silo_keys[1] == "59"


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"patients": PATIENTS.replace("Expired", "Dead")}, "row 3: .* not Alive or Expired"),
        ({"patients": PATIENTS + "3,,59,Expired\n"}, "row 6 repeats a stay"),
        ({"patients": PATIENTS.replace("hospitalid", "ward")}, "no column 'hospitalid'"),
        ({"patients": PATIENTS.splitlines()[0]}, "has no stay"),
        ({"medication": "patientunitstayid,drugname\n9,INSULIN\n"}, "names no drug"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, tables, cause):
    with pytest.raises(DataError, match=cause):
        indicators(eicu(tmp_path, **tables))


def test_a_missing_table_is_named(tmp_path):
    (eicu(tmp_path) / "patient.csv").unlink()
    with pytest.raises(DataError, match=r"has no patient\.csv"):
        make_federation_data([tmp_path], federation_settings({}))


def test_the_medication_table_is_streamed(tmp_path):
    orders = "".join(f"{n},{1 + 2 * (n % 2)},DRUG {n % 51},{'x' * 200}\n" for n in range(20_000))
    eicu(tmp_path, medication=MEDICATION + orders)
    tracemalloc.start()
    try:
        assert len(indicators(tmp_path).feature_names) == 53
        assert tracemalloc.get_traced_memory()[1] < len(orders) / 4
    finally:
        tracemalloc.stop()


def hospitals_with_a_drug_each(folder, hospitals):
    stays = [(100 * hospital + n, hospital) for hospital in hospitals for n in range(hospital + 3)]
    patients = [f"{stay},,{at},{'Alive' if stay % 3 else 'Expired'}\n" for stay, at in stays]
    orders = [f"0,{stay},DRUG {at},\n" for stay, at in stays]
    headers = (text.splitlines(keepends=True)[0] for text in (PATIENTS, MEDICATION))
    return eicu(folder, next(headers) + "".join(patients), next(headers) + "".join(orders))


def drugs_in(rows, schema):
    used = np.reshape(rows.values, (len(rows), -1)).any(axis=0)
    return np.array(schema.features)[used].tolist()


def test_no_hospital_is_in_two_parts(tmp_path):
    source = hospitals_with_a_drug_each(tmp_path, range(30))
    data = make_federation_data([source], federation_settings({"inputs": "adam"}))
    holdout, silos = read_holdout(data.holdout), list(map(read_silo, data.silos))
    parts = [silos[0].probe, holdout.training, holdout.test, *(silo.rows for silo in silos)]
    drugs = [drug for part in parts for drug in drugs_in(part, holdout.schema)]
    assert sorted(drugs) == sorted(f"DRUG {hospital}" for hospital in range(30))
    assert sum(map(len, parts)) == sum(range(3, 33))


def test_a_site_reads_its_own_tables_against_the_agreed_drugs(tmp_path):
    public = hospitals_with_a_drug_each(tmp_path / "public", range(30))
    common = make_federation_data([public], federation_settings({}), private=[1]).common
    silo, notes = make_site_silo(
        read_silo(common), hospitals_with_a_drug_each(tmp_path / "ours", [4, 40])
    )
    assert (silo.count, drugs_in(silo.rows, silo.schema)) == (50, ["DRUG 4"])
    assert "leave out 1 drug name" in notes[-1]


def test_the_demo_reads_as_pandas_reads_it():
    folder = shared_dataset("eicu-demo")
    patients = pd.read_csv(folder / "patient.csv.gz", dtype=str, index_col="patientunitstayid")
    status = patients.unitdischargestatus.dropna().sort_index()
    orders = pd.read_csv(folder / "medication.csv.gz", dtype=str).dropna(subset="drugname")
    names = orders.drugname.str.upper().str.split().str.join(" ")
    expected = pd.crosstab(orders.patientunitstayid, names).reindex(status.index, fill_value=0)

    data = indicators(folder)
    assert (len(data), data.classes.sum(), len(set(data.silo_keys))) == (2518, 126, 186)
    assert np.array_equal(data.classes, status == "Expired")
    assert np.array_equal(data.features, expected[list(data.feature_names)] > 0)
    assert data.features.sum() == (expected > 0).to_numpy().sum()
