"""Which rows go to the probe set, to the holdout and to each silo."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exact_core.data.dataset import FeatureSet
from exact_core.data.splits import Indices, Part
from exact_core.errors import DataError
from exact_core.federated.settings import Split
from exact_core.kernel.rng import Stream

_LARGEST_PROBE_SHARE = 0.1
_TEST_SHARE_OF_HOLDOUT = 1 / 3
_SILO_TEST_SHARE = 0.25


@dataclass(frozen=True)
class Partition:
    """Disjoint sets of rows. `training` and `test` are the holdout; `pool` is for the silos."""

    probe: Indices
    training: Indices
    test: Indices
    pool: Indices


def reserve(data: FeatureSet, split: Split, seed: int, *, hospitals: bool) -> Partition:
    """Reserve the probe set and the holdout, which gets the source's test part if there is one."""
    whole_groups = hospitals or bool(data.group_keys)
    keys = np.array(data.silo_keys) if hospitals else patients_of(data, np.arange(len(data)))
    order = _by_key(keys, seed) if whole_groups else stratified(data, seed)
    own_test, order = order[data.parts[order] == Part.TEST], order[data.parts[order] != Part.TEST]
    holdout = round(split.holdout_share * len(order))
    probe = min(split.probe_rows, round(_LARGEST_PROBE_SHARE * len(order)))
    test = 0 if len(own_test) else round(_TEST_SHARE_OF_HOLDOUT * holdout)
    cuts = np.array([probe, probe + holdout - test, probe + holdout])
    if whole_groups:
        keys = keys[order]
        borders = np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(order))
        cuts = borders[np.searchsorted(borders, cuts.clip(max=len(order)))]
    probe_rows, training, test_rows, pool = np.split(order, cuts)
    partition = Partition(probe_rows, training, np.concatenate([own_test, test_rows]), pool)
    if not (len(partition.probe) and len(partition.training) and len(partition.test)):
        units = "hospitals" if hospitals else "rows"
        raise DataError(f"there are too few {units} to set aside a probe set and a holdout")
    return partition


def even(pool: Indices, count: int) -> list[Indices]:
    return np.array_split(pool, count)


def label_skewed(
    data: FeatureSet, pool: Indices, count: int, dominant_share: float
) -> list[Indices]:
    """Deal the classes to the silos in turn, and give those `dominant_share` of each class."""
    silo_of = np.empty(len(pool), np.intp)
    turn = 0
    for label in range(len(data.labels)):
        members = np.flatnonzero(data.classes[pool] == label)
        at_home, spread = np.split(members, [round(dominant_share * len(members))])
        homes = range(label % count, count, len(data.labels))
        silo_of[at_home] = np.resize(homes, len(at_home))
        silo_of[spread] = (turn + np.arange(len(spread))) % count
        turn += len(spread)
    return [pool[silo_of == silo] for silo in range(count)]


def by_key(data: FeatureSet, pool: Indices, groups: Sequence[Sequence[str]]) -> list[Indices]:
    silos = {key: silo for silo, keys in enumerate(groups) for key in keys}
    silo_of = np.array([silos[data.silo_keys[row]] for row in pool])
    return [pool[silo_of == silo] for silo in range(len(groups))]


def balanced_groups(sizes: Counter[str], count: int) -> list[list[str]]:
    """Divide keys into groups of like size: each key, largest first, joins the smallest group."""
    groups: list[list[str]] = [[] for _ in range(count)]
    totals = [0] * count
    for key in sorted(sizes, key=lambda key: (-sizes[key], key)):
        smallest = totals.index(min(totals))
        groups[smallest].append(key)
        totals[smallest] += sizes[key]
    return groups


def stratified(data: FeatureSet, seed: int) -> Indices:
    """Return a random order in which every run of rows has the classes in their true shares."""
    if not len(data):
        return np.empty(0, np.intp)
    order = np.asarray(Stream(seed, "silo rows").permutation(len(data)), np.intp)
    position = np.empty(len(order))
    by_class = np.argsort(data.classes[order], kind="stable")
    for members in np.split(by_class, np.bincount(data.classes).cumsum()[:-1]):
        position[members] = (np.arange(len(members)) + 0.5) / len(members)
    return order[np.argsort(position, kind="stable")]


def _by_key(keys: NDArray[Any], seed: int) -> Indices:
    """Return a random order in which the rows of a key stand together."""
    distinct, key_of_row = np.unique(keys, return_inverse=True)
    ranks = np.asarray(Stream(seed, "silo groups").permutation(len(distinct)))
    return np.argsort(ranks[key_of_row], kind="stable")


def patients_of(data: FeatureSet, rows: Indices) -> Indices:
    """Return for each of these rows the place of its patient's first."""
    firsts: dict[str | int, int] = {}
    keys = (data.group_keys[row] for row in rows) if data.group_keys else ("" for _ in rows)
    return np.array([firsts.setdefault(key or n, n) for n, key in enumerate(keys)], np.intp)


def with_whole_patients(data: FeatureSet, shares: list[Indices]) -> list[Indices]:
    """Move each patient's rows to one of the silos that have some, taking those in turn."""
    if not (data.group_keys and shares):
        return shares
    rows, silos = np.concatenate(shares), np.repeat(range(len(shares)), list(map(len, shares)))
    _, patients, counts = np.unique(
        patients_of(data, rows), return_inverse=True, return_counts=True
    )
    deciding = counts.cumsum() - counts + np.arange(len(counts)) % counts
    homes = silos[np.argsort(patients, kind="stable")[deciding]][patients]
    return [rows[homes == silo] for silo in range(len(shares))]


def is_held_out(data: FeatureSet, rows: Indices, seed: int, *, by_lot: bool) -> NDArray[np.bool_]:
    """Mark a silo's test patients: the source's own, and `by_lot` a quarter and one of each class.

    Each patient's lot follows from that patient alone. So with one more, the training patients gain
    at most one and lose none, which is what differential privacy needs.
    """
    patients = patients_of(data, rows)
    held_out = data.parts[rows] == Part.TEST
    if by_lot:
        lots, strata = _lots(data, rows, seed), np.zeros(len(rows), np.uint16)
        np.maximum.at(strata, patients, data.classes[rows])
        order = np.argsort(lots, kind="stable")
        held_out |= lots < _SILO_TEST_SHARE
        held_out[order[np.unique(strata[patients][order], return_index=True)[1]]] = True
    return np.isin(patients, patients[held_out])


def _lots(data: FeatureSet, rows: Indices, seed: int) -> NDArray[np.float64]:
    lots, copies = np.empty(len(rows)), Counter[bytes]()
    for place, row in enumerate(rows):
        if data.group_keys and (key := data.group_keys[row]):
            lot = hashlib.sha256(f"{seed} patient {key}".encode(errors="backslashreplace"))
        else:
            lot = hashlib.sha256(f"{seed} {data.classes[row]} ".encode())
            lot.update(data.features[row].astype("<f4").tobytes())
            copies[content := lot.digest()] += 1
            lot.update(b"%d" % copies[content])
        lots[place] = int.from_bytes(lot.digest()[:6]) / (1 << 48)
    return lots
