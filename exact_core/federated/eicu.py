"""eICU's `patient` and `medication` tables, as drug indicators and discharge status."""

import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from exact_core.data import suffixes
from exact_core.data.bounds import check_amount
from exact_core.data.dataset import FeatureSet
from exact_core.data.notes import counted
from exact_core.data.numerals import MISSING
from exact_core.data.options import ReadOptions
from exact_core.data.readers.tables.header import find_table, stream_columns
from exact_core.errors import DataError

LABELS = ("Alive", "Expired")

_Facts = tuple[str, int, str]

_STAY, _PATIENT = "patientunitstayid", "uniquepid"
_DRESSED_ID = re.compile(r"(\d{1,3}(?:\W\d{3})+|\d+)(?:[.,]00?)?")
_CLASSES = {label.lower(): place for place, label in enumerate(LABELS)}


@dataclass(frozen=True)
class Stays:
    """eICU's stays, with their hospitals, outcomes and drugs.

    Stay n is at `hospitals[n]`, and is that of `patients[n]`, if the table tells.
    `orders` lists each drug's stays, perhaps more than once.
    """

    hospitals: list[str]
    classes: list[int]
    patients: list[str]
    orders: dict[str, "array[int]"]
    notes: tuple[str, ...]

    def commonest_drugs(self, count: int) -> list[str]:
        ranked = sorted(self.orders, key=lambda drug: (-len(set(self.orders[drug])), drug))
        return ranked[:count]

    def indicators(self, drugs: Sequence[str]) -> FeatureSet:
        check_amount(len(self.classes), len(drugs))
        features = np.zeros((len(self.classes), len(drugs)), np.float32)
        for column, drug in enumerate(drugs):
            features[self.orders.get(drug, []), column] = 1
        others = counted(len(self.orders.keys() - set(drugs)), "drug name")
        return FeatureSet(
            features=features,
            feature_names=tuple(drugs),
            silo_keys=tuple(self.hospitals),
            group_keys=tuple(self.patients),
            labels=LABELS,
            classes=np.array(self.classes, np.uint16),
            parts=np.zeros(len(self.classes), np.uint8),
            notes=(*self.notes, f"the features are {len(drugs):,} drugs, which leave out {others}"),
        )


def is_eicu(source: str | Path) -> bool:
    folder = Path(source)
    return folder.is_dir() and bool(_tables(folder, "patient") or _tables(folder, "medication"))


def read_eicu(folder: Path, options: ReadOptions) -> Stays:
    """Read the stays. Both tables are streamed, and only a number is kept of each order."""
    patients, medication = _only_table(folder, "patient"), _only_table(folder, "medication")
    stays, unusable = _read_patients(patients, options)
    places = {stay: place for place, stay in enumerate(stays)}
    orders: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
    nameless = orphans = 0
    for _, (stay, name) in stream_columns(medication, [_STAY, "drugname"], options):
        if not (drug := _drug(name)):
            nameless += 1
        elif (place := places.get(_plain_id(stay))) is None:
            orphans += 1
        elif not orders[drug] or orders[drug][-1] != place:
            orders[drug].append(place)
    if not orders:
        raise DataError(f"{medication} names no drug for any stay in {patients}")
    hospitals, classes, people = zip(*stays.values(), strict=True)
    note = (
        f"read {counted(len(stays), 'stay')}; left out {counted(unusable, 'stay')} with no "
        f"hospital or status, {counted(nameless, 'order')} with no drug name and "
        f"{counted(orphans, 'order')} of other stays"
    )
    return Stays(list(hospitals), list(classes), list(people), dict(orders), (note,))


def _read_patients(path: Path, options: ReadOptions) -> tuple[dict[str, _Facts], int]:
    """Return each usable stay's hospital, class and patient by id, and count the unusable."""
    stays: dict[str, _Facts] = {}
    unusable = 0
    columns = [_STAY, "hospitalid", "unitdischargestatus"]
    columns += [_PATIENT] * (_PATIENT in find_table(path, options, columns).places)
    for row, (stay, hospital, status, *patient) in stream_columns(path, columns, options):
        if MISSING & {stay.lower(), hospital.lower(), status.lower()}:
            unusable += 1
            continue
        if status.lower() not in _CLASSES:
            raise DataError(f"{path}, row {row}: unitdischargestatus is not Alive or Expired")
        facts = _plain_id(hospital), _CLASSES[status.lower()], "".join(patient)
        if stays.setdefault(_plain_id(stay), facts) != facts:
            raise DataError(f"{path}, row {row} repeats a stay with another hospital or status")
        check_amount(len(stays))
    if not stays:
        raise DataError(f"{path} has no stay with a hospital and a discharge status")
    return dict(sorted(stays.items())), unusable


@lru_cache(1 << 14)
def _plain_id(text: str) -> str:
    """Return an id's digits. Spreadsheets turn 141765 into 141765.0 or 141,765."""
    match = _DRESSED_ID.fullmatch(text)
    return re.sub(r"\D", "", match[1]) if match else text


@lru_cache(1 << 14)
def _drug(name: str) -> str:
    """Return a drug's name in one spelling, since hospitals differ in case and spacing."""
    return "" if name.lower() in MISSING else " ".join(name.upper().split())


def _tables(folder: Path, table: str) -> list[Path]:
    names = {table + suffix for suffix in suffixes.TABLES}
    return sorted(path for path in folder.iterdir() if path.name.lower() in names)


def _only_table(folder: Path, table: str) -> Path:
    match _tables(folder, table):
        case [path]:
            return path
        case []:
            raise DataError(f"{folder} looks like eICU, but has no {table}.csv or {table}.csv.gz")
        case paths:
            names = " and ".join(path.name for path in paths)
            raise DataError(f"{folder} has both {names}; keep one")
