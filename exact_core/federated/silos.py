"""From users' data to the files of a federation, and of a private site."""

import os
import re
import secrets
from array import array
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from exact_core.data import splits
from exact_core.data.dataset import FeatureSet, label_order
from exact_core.data.notes import counted, first_few, printable
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.sources import Source
from exact_core.data.targets import Targets, check_learnable
from exact_core.errors import DataError, SettingsError
from exact_core.federated import partition
from exact_core.federated.eicu import is_eicu
from exact_core.federated.federation import FederationData
from exact_core.federated.optimizee import parameter_count
from exact_core.federated.probe import synthetic_probe
from exact_core.federated.rows import Holdout, Rows, Schema, SiloData
from exact_core.federated.scaling import are_shares, rows_of, schema_of
from exact_core.federated.settings import MAX_WIDTH, FederationSettings, Split
from exact_core.federated.silo_file import (
    agreement_of,
    check_agreement,
    is_silo_file,
    read_silo,
    write_holdout,
    write_silo,
)
from exact_core.federated.sources import drafted, load_public, load_site
from exact_core.federated.tables.drafting import Draft
from exact_core.federated.tables.schema import TableSchema
from exact_core.formats.model import Model, write_model
from exact_core.kernel.rng import Stream
from exact_core.tasks import TASKS
from exact_core.transfer.refitting import with_known_scales

_LONGEST_NAME = 100
# Rows that no silo of an even split keeps are a better test of optimizers than its own few.
_MOST_SPARE = 2000
# A site holds out the same rows in every federation that it joins.
_SITE_SEED = 0


def make_federation_data(
    sources: Sequence[Source],
    settings: FederationSettings,
    options: ReadOptions = DEFAULT_OPTIONS,
    private: Collection[int] = (),
    *,
    table: TableSchema | None = None,
    start: Model | None = None,
) -> FederationData:
    """Read the sources and return the federation's files.

    One source is divided among the public silos; of several, each is one.

    Tables are read by the schema `table`, or else by one that is drafted from them.
    """
    public, split = _public_silos(settings, private), settings.split
    hospitals = len(sources) == 1 and is_eicu(sources[0])
    _check_one_way_to_split(split, len(sources), len(public), hospitals)
    if start and (table or settings.share != "model"):
        raise SettingsError("--start-from needs --share model and images, and takes no --schema")
    # With private silos, the others are public and add no noise.
    is_protected, notes = bool(settings.privacy.epsilon and not private), list[str]()
    if not (table or start) and (draft := drafted(sources, options, split.column)):
        _check_draft(draft, is_protected=is_protected)
        table, notes = draft.schema, [_on_drafting(draft.schema), *draft.notes]
    data = load_public(sources, options, split, table, start, is_protected=is_protected)
    if table:
        sources_kept = table.drafted_from if settings.privacy.epsilon else ()
        table = structs.replace(
            table, group=options.group or table.group, drafted_from=sources_kept
        )
    elif is_protected:
        _check_needs_no_rows(data, options, hospitals=hospitals)
    _check_task(data, settings, has_all_rows=not private)
    _check_size(data, settings, is_network=start is not None)
    notes += (*data.notes, *data.warnings)

    # The paper's way takes half of the rows from the silos, and hands some out in the probe set.
    is_papers_way = settings.share == "optimizer" and settings.inputs != "adamw" and not table
    if is_papers_way:
        parts = partition.reserve(data, split, settings.seed, hospitals=hospitals)
        common = SiloData(schema_of(data, parts.probe), rows_of(data, parts.probe), Rows.none())
        pool, holdout = parts.pool, (rows_of(data, parts.training), rows_of(data, parts.test))
        notes.append(
            f"probe set: {counted(len(common.probe), 'row')}; holdout: {len(holdout[0]):,} to "
            f"train on and {len(holdout[1]):,} to test on"
        )
    else:
        pool = partition.stratified(data, settings.seed)
        common = _common(data, pool[: split.probe_rows], table, settings, start)
        holdout = _train_and_test(data, pool[: 0 if public else None], settings.seed, common)

    files, names, unused = {}, {}, list[int]()
    shares = _divide(data, pool, split, len(public), in_order=len(sources) > 1)
    for silo, share in zip(public, shares, strict=True):
        if not len(share):
            raise DataError(f"no row is left for silo {silo}; give more data or fewer silos")
        kept = _at_most(share, split.silo_rows, Stream(settings.seed, "kept rows", silo))
        rows, test = (
            (rows_of(data, kept), Rows.none())
            if is_papers_way
            else _train_and_test(data, kept, settings.seed, common)
        )
        unused += np.setdiff1d(share, kept, assume_unique=True)[
            : _MOST_SPARE // len(public)
        ].tolist()
        secret = _new_secret() if is_protected else ""
        files[silo] = write_silo(replace(common, rows=rows, test=test, secret=secret, limit=None))
        keys = sorted({data.silo_keys[row] for row in kept if data.silo_keys}, key=label_order)
        names[silo] = keys[0] if len(keys) == 1 else ""
        origin = f" of {first_few(keys)}" if keys else ""
        tested = f", of which {len(test):,} are held out" if test else ""
        notes.append(f"silo {silo}: {counted(len(kept), 'row')}{origin}{tested}")
    if unused and not (is_papers_way or is_protected or data.group_keys) and _is_even(data, split):
        holdout = Rows.none(), rows_of(data, np.array(unused))
    if len(sources) > 1:
        names = dict(zip(public, short_names(sources), strict=True))
    return FederationData(
        common=write_silo(common),
        silos=[files.get(silo) for silo in settings.silos],
        holdout=write_holdout(Holdout(common.schema, *holdout)),
        notes=tuple(notes),
        names=tuple(names.get(silo, "") for silo in settings.silos),
        start=write_model(start) if start else None,
    )


def make_site_silo(
    agreed: SiloData, source: Source, options: ReadOptions = DEFAULT_OPTIONS
) -> tuple[SiloData, tuple[str, ...]]:
    """Return a private site's silo, and notes on the reading. A silo file is only checked.

    This runs at the site, and its messages are for the data's owner.
    """
    if is_silo_file(Path(source)):
        found = read_silo(Path(source).read_bytes())
        check_agreement(agreement_of(agreed), found)
        if found.is_common:
            raise DataError(f"{source} is a federation's common file: it holds no rows of a site")
        return replace(found, terms=agreed.terms), ()
    data = load_site(agreed.schema, source, options, is_protected=agreed.limit is not None)
    rows, test = _train_and_test(data, np.arange(len(data)), _SITE_SEED, agreed)
    secret = _new_secret() if agreed.limit else ""
    return replace(agreed, rows=rows, test=test, secret=secret), (*data.notes, *data.warnings)


def outside_rows(schema: Schema, source: Source, options: ReadOptions) -> Rows:
    """Return all rows of a source, to test on."""
    table = schema.table and structs.replace(schema.table, split=None)
    data = load_site(replace(schema, table=table), source, options)
    return rows_of(data, np.arange(len(data)))


def with_sites(
    data: FederationData, sites: Mapping[int, Source], options: ReadOptions
) -> tuple[FederationData, dict[int, str]]:
    """Fill the private silos as their sites would. The notes are those on the sites' data.

    A site's silo file stays where it is, under its terms and limit, so its path is returned.
    """
    agreed = read_silo(data.common)
    made = {silo: make_site_silo(agreed, source, options) for silo, source in sites.items()}
    paths = {silo: str(Path(it).resolve()) for silo, it in sites.items() if is_silo_file(Path(it))}
    files = [
        write_silo(made[silo][0]) if silo in made.keys() - paths else file
        for silo, file in enumerate(data.silos, 1)
    ]
    names = dict(enumerate(data.names, 1)) | dict(
        zip(sites, short_names([*sites.values()]), strict=True)
    )
    notes = tuple(note for _, notes in made.values() for note in notes)
    return replace(data, silos=files, notes=notes, names=tuple(names.values())), paths


def short_names(sources: Sequence[Source]) -> list[str]:
    """Name each source by the words in which the paths differ.

    So processed.cleveland.data becomes `cleveland`.
    """
    words = [re.split(r"([./\\])", printable(os.path.normpath(source))) for source in sources]
    if len(words) < 2:
        return [Path(printable(str(source))).stem[:_LONGEST_NAME] for source in sources]
    for end in 0, -1:
        while all(len(each) > 1 and each[end] == words[0][end] for each in words):
            for each in words:
                del each[end]
    return ["".join(each)[-_LONGEST_NAME:] for each in words]


def _new_secret() -> str:
    return secrets.token_hex(32)


def _public_silos(settings: FederationSettings, private: Collection[int]) -> list[int]:
    settings.check()
    if unknown := sorted(set(private) - set(settings.silos)):
        raise SettingsError(f"there is no silo {unknown[0]}: hidden lists {len(settings.silos)}")
    return [silo for silo in settings.silos if silo not in private]


def _on_drafting(table: TableSchema) -> str:
    outputs = counted(len(table.outputs), *TASKS[table.task].noun)
    return (
        f"drafted a schema from the data: {counted(len(table.numbers), 'column')} of numbers, "
        f"{len(table.categories):,} of categories, and {outputs}; "
        "exact federate schema writes it out, to be edited and given as --schema"
    )


def _common(
    data: FeatureSet,
    sample: splits.Indices,
    table: TableSchema | None,
    settings: FederationSettings,
    start: Model | None,
) -> SiloData:
    """Return the common file's content, which has no real rows.

    The `sample` only scales numbers that came without a schema.
    """
    if table:
        names, centres, factors = zip(*table.features(), strict=True)
        scaling = array("f", centres), array("f", factors)
        schema = Schema(names, *scaling, data.labels, table, objective=table.objective)
    else:
        schema = schema_of(data, sample, centres_images=settings.share == "optimizer")
    if start:
        schema = replace(schema, objective=with_known_scales(schema.objective, data.labels, start))
    probe = synthetic_probe(schema, settings.seed) if settings.share == "optimizer" else Rows.none()
    if not (epsilon := settings.privacy.epsilon):
        return SiloData(schema, probe, Rows.none())
    from exact_core.federated.privacy.accountant import limit_for  # It is slow to load.

    return SiloData(schema, probe, Rows.none(), limit=limit_for(epsilon, settings.privacy.delta))


def _train_and_test(
    data: FeatureSet, rows: splits.Indices, seed: int, common: SiloData
) -> tuple[Rows, Rows]:
    """Divide a silo. Under an epsilon, no row may decide how the others are divided."""
    if table := common.schema.table:
        by_lot = not table.split
    else:
        by_lot = common.limit is not None or splits.Part.TEST not in data.parts[rows]
    held_out = partition.is_held_out(data, rows, seed, by_lot=by_lot)
    return rows_of(data, rows[~held_out]), rows_of(data, rows[held_out])


def _check_draft(draft: Draft, *, is_protected: bool) -> None:
    if is_protected:
        raise SettingsError(
            "an epsilon needs a --schema from public knowledge: one drafted from the rows would "
            "show their ranges and categories"
        )
    if draft.disputes:
        raise DataError(
            f"the sites disagree: {first_few(draft.disputes)}. Make the tables alike, leave the "
            "column out with --ignore, or agree on a --schema"
        )


def _check_needs_no_rows(data: FeatureSet, options: ReadOptions, *, hospitals: bool) -> None:
    is_deep = data.images and data.images.preprocessing.deep and not options.range
    if data.targets is not None:
        raise SettingsError(f"an epsilon serves {data.task} only for tables with a --schema")
    if hospitals or is_deep or not are_shares(data.features):
        raise SettingsError(
            "an epsilon cannot hide features or a scaling that come from the rows; give images "
            "their --range, scale arrays to lie within 0 to 1, or use a table with a --schema"
        )


def _is_even(data: FeatureSet, split: Split) -> bool:
    return split.kind == "even" and not data.silo_keys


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


def _check_task(data: FeatureSet, settings: FederationSettings, *, has_all_rows: bool) -> None:
    if data.targets is None:
        if len(data.labels) < 2:
            raise DataError("all rows have the same label; at least 2 classes are needed")
    elif settings.share != "model":
        raise SettingsError(f"the labels call for {data.task}, which needs --share model")
    elif settings.split.kind == "label-skewed":
        raise SettingsError("a label-skewed split needs classes")
    elif has_all_rows:
        check_learnable(data.task, Targets(data.labels, data.targets))


def _check_size(data: FeatureSet, settings: FederationSettings, *, is_network: bool) -> None:
    width = len(data.feature_names)
    if width > MAX_WIDTH:
        raise DataError(f"there are {width:,} features; the limit is {MAX_WIDTH:,}")
    for hidden in () if is_network else set(settings.hidden):
        parameter_count((width, *hidden, len(data.labels)))


def _divide(
    data: FeatureSet, pool: splits.Indices, split: Split, count: int, *, in_order: bool
) -> list[splits.Indices]:
    if not count:
        return []
    if split.kind == "label-skewed":
        shares = partition.label_skewed(data, pool, count, split.dominant_share)
        return partition.with_whole_patients(data, shares)
    if not data.silo_keys:
        return partition.with_whole_patients(data, partition.even(pool, count))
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
