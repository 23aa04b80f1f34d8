"""From users' data to features, for a new federation and for one that is agreed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from exact_core.data.dataset import FeatureSet, label_order
from exact_core.data.examples import ImageForm
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_feature_files, load_features, pixel_names
from exact_core.data.sources import Source
from exact_core.errors import DataError, SettingsError
from exact_core.federated.eicu import is_eicu, read_eicu
from exact_core.federated.rows import Schema
from exact_core.federated.settings import MAX_SILOS, Split
from exact_core.federated.tables.drafting import Draft, disputed, draft_schema
from exact_core.federated.tables.encoding import labelled
from exact_core.federated.tables.raw import RawTable, read_features_table, read_table_for
from exact_core.federated.tables.schema import TableSchema
from exact_core.formats.model import Model


def drafted(
    sources: Sequence[Source], options: ReadOptions, silo_column: str | None = None
) -> Draft | None:
    """Return a drafted schema, or None unless all sources are tables of features."""
    tables = []
    for source in sources:
        if is_eicu(source) or not (table := read_features_table(source, options, silo_column)):
            return None
        tables.append(table)
    return draft_schema(tables, options) if tables else None


def load_as_federated(source: Source, options: ReadOptions) -> FeatureSet:
    """Read one source as a federation without a schema would."""
    draft = drafted([source], options)
    return load_drafted(draft, source, options) if draft else load_features(source, options)


def load_drafted(draft: Draft, source: Source, options: ReadOptions) -> FeatureSet:
    data = _labelled(read_table_for(draft.schema, source, options), draft.schema, options)
    return replace(data, notes=(*draft.notes, *data.notes))


def count_silos(source: Source, options: ReadOptions, column: str | None) -> int | None:
    """Count the values of a table's column."""
    if not (
        column and not is_eicu(source) and (table := read_features_table(source, options, column))
    ):
        return None
    if (count := len({*table.silo_keys} - {""})) > MAX_SILOS:
        raise SettingsError(
            f"{column!r} names {count:,} sites, and the limit is {MAX_SILOS:,} silos; to share "
            "them out among fewer, name those with --names"
        )
    return count


def load_public(
    sources: Sequence[Source],
    options: ReadOptions,
    split: Split,
    table: TableSchema | None,
    start: Model | None,
    *,
    is_protected: bool = False,
) -> FeatureSet:
    """Read the public sources, if any, as one set. Of several, each name is its rows' silo key.

    Rows that an epsilon protects must not have shaped their own schema.
    """
    names = list(map(str, sources))
    if len(set(names)) < len(names):
        raise DataError(f"{max(names, key=names.count)} is given more than once")
    form = ImageForm(start.genome.input_shape, start.preprocessing) if start else None
    if not sources:
        return _no_rows(table, start, form)
    if start and start.objective.scales and options.task in (None, start.objective.task):
        options = structs.replace(options, task=start.objective.task, outputs=start.labels)
    if table:
        tables = [read_table_for(table, it, options, split.column) for it in sources]
        sets = [_labelled(it, table, options, is_protected=is_protected) for it in tables]
        disputes = (f"{name!r} {problem}" for name, problem in disputed(tables, table.columns))
        sets[0] = replace(sets[0], warnings=tuple(disputes))
    elif len(sources) > 1:
        sets = load_feature_files(sources, options, form)
    elif is_eicu(sources[0]):
        stays = read_eicu(Path(sources[0]), options)
        return stays.indicators(stays.commonest_drugs(split.drugs))
    else:
        sets = [load_features(sources[0], options, split.column, form)]
    data = sets[0] if len(sets) == 1 else _joined(names, sets)
    if (
        start
        and start.objective.task == data.task
        and not set(start.labels).isdisjoint(data.labels)
    ):
        labels = (*start.labels, *sorted(set(data.labels) - set(start.labels), key=label_order))
        return data.aligned(data.feature_names, labels)
    return data


def load_site(
    schema: Schema, source: Source, options: ReadOptions, *, is_protected: bool = False
) -> FeatureSet:
    """Read a site's data with the agreed features and classes."""
    if schema.table:
        table = read_table_for(schema.table, source, options)
        return _labelled(table, schema.table, options, is_protected=is_protected)
    if is_eicu(source):
        data = read_eicu(Path(source), options).indicators(schema.features)
        if not data.features.any():
            raise DataError(f"{source} names none of the federation's features as a drug")
    else:
        task = schema.objective.task
        if options.task not in (None, task):
            raise DataError(f"the federation's task is {task}, not {options.task}")
        options = structs.replace(options, task=task, outputs=schema.labels)
        data = load_features(source, options, form=schema.images)
    try:
        return data.aligned(schema.features, schema.labels)
    except DataError as error:
        raise DataError(f"{source} does not match the federation: {error}") from None


def _labelled(
    table: RawTable, schema: TableSchema, options: ReadOptions, *, is_protected: bool = False
) -> FeatureSet:
    if is_protected and not set(schema.drafted_from).isdisjoint(table.fingerprints()):
        raise SettingsError(
            f"the schema was drafted from the rows of {table.source}, and an epsilon cannot hide "
            "what it shows. Put public knowledge in its place, and then delete its drafted_from"
        )
    return labelled(table, structs.replace(schema, group=options.group or schema.group))


def _no_rows(table: TableSchema | None, start: Model | None, form: ImageForm | None) -> FeatureSet:
    if table:
        features, labels = tuple(name for name, *_ in table.features()), table.outputs
        task = table.task
    elif start:
        features, labels = pixel_names(start.genome.input_shape), start.labels
        task = start.objective.task
    else:
        raise SettingsError("give DATA, or else --schema or --start-from and the private silos")
    return FeatureSet(
        features=np.empty((0, len(features)), np.float32),
        feature_names=features,
        images=form,
        labels=labels,
        classes=np.empty(0, np.uint16),
        task=task,
        targets=None if task == "classes" else np.empty((0, len(labels))),
        parts=np.empty(0, np.uint8),
    )


def _joined(names: Sequence[str], sets: Sequence[FeatureSet]) -> FeatureSet:
    targets = [data.targets for data in sets if data.targets is not None]
    return replace(
        sets[0],
        targets=np.concatenate(targets) if targets else None,
        features=np.concatenate([data.features for data in sets]),
        classes=np.concatenate([data.classes for data in sets]),
        parts=np.concatenate([data.parts for data in sets]),
        silo_keys=tuple(
            name for name, data in zip(names, sets, strict=True) for _ in range(len(data))
        ),
        # Each site may have numbered its patients from one.
        group_keys=tuple(
            key and f"{number} {key}"
            for number, data in enumerate(sets)
            for key in data.group_keys or [""] * len(data)
        )
        if any(data.group_keys for data in sets)
        else (),
        notes=tuple(note for data in sets for note in data.notes),
        warnings=tuple(warning for data in sets for warning in data.warnings),
    )
