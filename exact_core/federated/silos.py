"""From users' data to the files of a federation, and of a private site."""

import math
from array import array
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from exact_core.data import splits
from exact_core.data.dataset import FeatureSet, label_order
from exact_core.data.notes import counted, first_few
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.pipeline import load_feature_files, load_features
from exact_core.data.sources import Source
from exact_core.errors import DataError, SettingsError
from exact_core.federated import partition
from exact_core.federated.eicu import is_eicu, read_eicu
from exact_core.federated.federation import FederationData
from exact_core.federated.optimizee import mean, parameter_count
from exact_core.federated.rows import Holdout, Rows, Schema, SiloData
from exact_core.federated.settings import MAX_WIDTH, FederationSettings, Split
from exact_core.federated.silo_file import (
    agreement_of,
    check_agreement,
    is_silo_file,
    read_silo,
    write_holdout,
    write_silo,
)
from exact_core.kernel.rng import Stream

_SMALLEST_DEVIATION = 1e-30
_ROWS_AT_ONCE = 1000


def make_federation_data(
    sources: Sequence[Source],
    settings: FederationSettings,
    options: ReadOptions = DEFAULT_OPTIONS,
    private: Collection[int] = (),
) -> FederationData:
    """One source is divided among the public silos; of several, each is one."""
    if strangers := sorted(set(private) - set(settings.silos)):
        raise SettingsError(f"there is no silo {strangers[0]}: hidden lists {len(settings.silos)}")
    public = [silo for silo in settings.silos if silo not in private]
    split, hospitals = settings.split, len(sources) == 1 and is_eicu(sources[0])
    _check_one_way_to_split(split, len(sources), len(public), hospitals)
    data = _load(sources, options, split, hospitals)
    _check_size(data, settings)

    parts = partition.set_aside(data, split, settings.seed, whole_groups=hospitals)
    schema, probe = _schema(data, parts.probe), _rows(data, parts.probe)
    holdout = Holdout(schema, _rows(data, parts.training), _rows(data, parts.test))
    notes = [
        *data.notes,
        *data.warnings,
        f"probe set: {counted(len(probe), 'row')}; holdout: {len(holdout.training):,} to train "
        f"on and {len(holdout.test):,} to test on",
    ]
    files = {}
    shares = _divide(data, parts.pool, split, len(public), in_order=len(sources) > 1)
    for silo, share in zip(public, shares, strict=True):
        if not len(share):
            raise DataError(f"no row is left for silo {silo}; give more data or fewer silos")
        kept = _at_most(share, split.silo_rows, Stream(settings.seed, "kept rows", silo))
        files[silo] = write_silo(SiloData(schema, probe, _rows(data, kept)))
        notes.append(f"silo {silo}: {_describe(data, kept)}")
    return FederationData(
        common=write_silo(SiloData(schema, probe, Rows.none())),
        silos=[files.get(silo) for silo in settings.silos],
        holdout=write_holdout(holdout),
        notes=tuple(notes),
    )


def make_site_silo(
    common: bytes, source: Source, options: ReadOptions = DEFAULT_OPTIONS
) -> tuple[bytes, tuple[str, ...]]:
    """A private site's silo file, and notes on the reading. A silo file is only checked.

    This runs at the site, and its messages are for the data's owner.
    """
    agreed = read_silo(common)
    if is_silo_file(Path(source)):
        content = Path(source).read_bytes()
        found = read_silo(content)
        check_agreement(agreement_of(agreed), found)
        if not found.rows:
            raise DataError(f"{source} is a federation's common file: it holds no rows of a site")
        return content, ()
    features = agreed.schema.features
    if is_eicu(source):
        data = read_eicu(Path(source), options).indicators(features)
        if not data.features.any():
            raise DataError(f"{source} names none of the federation's features as a drug")
    else:
        data = load_features(source, options)
    try:
        data = data.aligned(features, agreed.schema.labels)
    except DataError as error:
        raise DataError(f"{source} does not match the federation: {error}") from None
    silo = write_silo(replace(agreed, rows=_rows(data, np.arange(len(data)))))
    return silo, (*data.notes, *data.warnings)


def with_sites(
    data: FederationData, sites: Mapping[int, Source], options: ReadOptions
) -> FederationData:
    """Fills private silos as their sites would. The notes are those on the sites' data."""
    made = {silo: make_site_silo(data.common, source, options) for silo, source in sites.items()}
    files = [made[silo][0] if silo in made else file for silo, file in enumerate(data.silos, 1)]
    return replace(
        data, silos=files, notes=tuple(note for _, notes in made.values() for note in notes)
    )


def _check_one_way_to_split(split: Split, sources: int, public: int, hospitals: bool) -> None:
    ways = {
        "separate files": sources > 1,
        "eICU's hospitals": hospitals,
        "a column": split.column is not None,
        "a label-skewed split": split.kind == "label-skewed",
    }
    if len(asked := [way for way, is_asked in ways.items() if is_asked]) > 1:
        raise SettingsError(f"silos cannot come from both {asked[0]} and {asked[1]}")
    if sources not in (1, public):
        raise SettingsError(
            f"there are {sources} files for {counted(public, 'public silo')}; "
            "give hidden one width for each silo"
        )


def _load(
    sources: Sequence[Source], options: ReadOptions, split: Split, hospitals: bool
) -> FeatureSet:
    if hospitals:
        stays = read_eicu(Path(sources[0]), options)
        return stays.indicators(stays.commonest_drugs(split.drugs))
    if len(sources) == 1:
        return load_features(sources[0], options, split.column)
    names = list(map(str, sources))
    if len(set(names)) < len(names):
        raise DataError(f"{max(names, key=names.count)} is given more than once")
    sets = load_feature_files(sources, options)
    return replace(
        sets[0],
        features=np.concatenate([data.features for data in sets]),
        classes=np.concatenate([data.classes for data in sets]),
        parts=np.concatenate([data.parts for data in sets]),
        silo_keys=tuple(
            name for name, data in zip(names, sets, strict=True) for _ in range(len(data))
        ),
        notes=tuple(note for data in sets for note in data.notes),
        warnings=tuple(warning for data in sets for warning in data.warnings),
    )


def _check_size(data: FeatureSet, settings: FederationSettings) -> None:
    width = len(data.feature_names)
    if len(np.unique(data.classes)) < 2:
        raise DataError("all rows have the same label; at least 2 classes are needed")
    if width > MAX_WIDTH:
        raise DataError(f"there are {width:,} features; the limit is {MAX_WIDTH:,}")
    for hidden in settings.hidden:
        parameter_count((width, *hidden, len(data.labels)))


def _divide(
    data: FeatureSet, pool: splits.Indices, split: Split, count: int, *, in_order: bool
) -> list[splits.Indices]:
    if not count:
        return []
    if split.kind == "label-skewed":
        return partition.label_skewed(data, pool, count, split.dominant_share)
    if not data.silo_keys:
        return partition.even(pool, count)
    if in_order:
        return partition.by_key(data, pool, [[key] for key in dict.fromkeys(data.silo_keys)])
    sizes = Counter(data.silo_keys[row] for row in pool)
    keys = sorted(sizes, key=label_order)
    if len(keys) < count:
        raise SettingsError(
            f"there are {counted(len(keys), 'site')} ({first_few(keys)}) for "
            f"{counted(count, 'public silo')}; give hidden one width for each silo"
        )
    if len(keys) == count:
        return partition.by_key(data, pool, [[key] for key in keys])
    return partition.by_key(data, pool, partition.balanced_groups(sizes, count))


def _at_most(rows: splits.Indices, limit: int | None, draws: Stream) -> splits.Indices:
    if limit is None or len(rows) <= limit:
        return rows
    return rows[draws.sample(range(len(rows)), limit)]


def _describe(data: FeatureSet, rows: splits.Indices) -> str:
    text = counted(len(rows), "row")
    if not data.silo_keys:
        return text
    keys = sorted({data.silo_keys[row] for row in rows}, key=label_order)
    return f"{text} of {first_few(keys)}"


def _schema(data: FeatureSet, probe: splits.Indices) -> Schema:
    """Pixels and indicators stay as they are. Other tables are standardised on the probe set."""
    values = data.features[probe]
    if values.min() >= 0 and values.max() <= 1:
        scales = [(0.0, 1.0)] * values.shape[1]
    else:
        scales = list(map(_centre_and_factor, values.T))
    centres, factors = zip(*scales, strict=True)
    return Schema(data.feature_names, array("f", centres), array("f", factors), data.labels)


def _centre_and_factor(column: NDArray[np.float32]) -> tuple[float, float]:
    """From exactly rounded sums, so that the bits are the same on every machine."""
    values = column.tolist()
    centre = mean(values)
    deviation = math.sqrt(mean([(value - centre) * (value - centre) for value in values]))
    return centre, 1 / deviation if deviation > _SMALLEST_DEVIATION else 1.0


def _rows(data: FeatureSet, chosen: splits.Indices) -> Rows:
    """As bytes if that loses nothing. A block at a time, to spare memory."""
    classes, cells = array("H", data.classes[chosen].tobytes()), array("B")
    for block in np.array_split(chosen, 1 + len(chosen) // _ROWS_AT_ONCE):
        values = data.features[block]
        as_bytes = np.rint(values.clip(0, 1) * 255).astype(np.uint8)
        if not np.array_equal(np.divide(as_bytes, 255, dtype=np.float32), values):
            return Rows(array("f", data.features[chosen].tobytes()), classes)
        cells.frombytes(as_bytes.tobytes())
    return Rows(cells, classes)
