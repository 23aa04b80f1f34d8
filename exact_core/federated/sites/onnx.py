"""A site's model as ONNX. One for a table takes its raw numbers and texts, gaps included."""

import json
import re
from itertools import pairwise

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from exact_core.data.numerals import parse_number
from exact_core.federated.sites.model import PerceptronModel, SiteModel
from exact_core.federated.tables.raw import is_padded, meaning_of
from exact_core.federated.tables.schema import Category, Number
from exact_core.formats.onnx import Graph, to_onnx

# The first with RegexFullMatch.
_OPSET = 20
_LOGITS_PER_DEVIATION = 2  # As in kernel/perceptron.pyx.
_SPACE = r"[\s\p{Z}]"


def site_onnx(model: SiteModel) -> bytes:
    if not isinstance(model, PerceptronModel):
        return to_onnx(model)
    graph, schema = Graph(_OPSET), model.schema
    if table := schema.table:
        names = {"numbers": list(table.numbers), "categories": list(table.categories)}
        parts = [_numbers(graph, [*table.numbers.values()])] if table.numbers else []
        parts += [_categories(graph, [*table.categories.values()])] if table.categories else []
        joined = [name for names_of_kind in zip(*parts, strict=True) for name in names_of_kind]
        value = graph.apply("Concat", joined, "features", axis=1)
    else:
        names, value = {"features": list(schema.features)}, "features"

    value = graph.apply("Sub", [value, graph.constant("centres", schema.centres)], "centred")
    value = graph.apply("Mul", [value, graph.constant("factors", schema.factors)], "scaled")
    rest = np.array(model.parameters)
    for layer, (inputs, outputs) in enumerate(pairwise(schema.widths(model.hidden))):
        if layer:
            value = graph.apply(model.activation.capitalize(), [value], f"hidden{layer}")
        weights, biases, rest = np.split(rest, [inputs * outputs, (inputs + 1) * outputs])
        matrix = graph.constant(f"weights{layer}", weights.reshape(inputs, outputs))
        operands = [value, matrix, graph.constant(f"biases{layer}", biases)]
        value = graph.apply("Gemm", operands, f"layer{layer}")
    given = [_input(name, len(columns)) for name, columns in names.items() if columns]
    metadata = {name: json.dumps(columns) for name, columns in names.items()}
    if schema.objective.task == "regression":
        means, deviations = np.array(schema.objective.scales).T
        value = graph.affine(value, "measured", deviations / _LOGITS_PER_DEVIATION, means)
    return graph.finish(given, value, model.labels, metadata, schema.objective)


def _input(name: str, width: int) -> ValueInfoProto:
    kind = TensorProto.STRING if name == "categories" else TensorProto.FLOAT
    return helper.make_tensor_value_info(name, kind, ["batch", width])


def _numbers(graph: Graph, columns: list[Number]) -> tuple[str, str]:
    """Add the nodes for numeric columns, and return the names of their values and gap flags."""
    gaps = graph.apply("IsNaN", ["numbers"], "gaps")
    for turn in range(max(len(column.missing) for column in columns)):
        # NaN equals nothing, so it stands in where a column has no further value for a gap.
        texts = ((*column.missing[turn:], "")[0] for column in columns)
        values = np.array([parse_number(text, ".") for text in texts], np.float32)
        found = graph.apply(
            "Equal", ["numbers", graph.constant(f"missing{turn}", values)], f"is{turn}"
        )
        gaps = graph.apply("Or", [gaps, found], f"gaps{turn}")
    typical = graph.constant("typical", [column.centre for column in columns])
    lows, highs = zip(*(column.range for column in columns), strict=True)
    value = graph.apply("Where", [gaps, typical, "numbers"], "filled")
    value = graph.apply("Max", [value, graph.constant("lows", lows)], "raised")
    value = graph.apply("Min", [value, graph.constant("highs", highs)], "clipped")
    return value, graph.apply("Cast", [gaps], "number_flags", to=TensorProto.FLOAT)


def _categories(graph: Graph, columns: list[Category]) -> tuple[str, str]:
    """Add the nodes for categories, and return the names of their indicators and gap flags."""
    owners = [place for place, column in enumerate(columns) for _ in column.categories]
    found: list[str] = []
    for place, column in enumerate(columns):
        index = graph.constant(f"place{place}", [place], np.int64)
        cells = graph.apply("Gather", ["categories", index], f"column{place}", axis=1)
        for category in column.categories:
            pattern = _pattern(category, may_be_padded=not any(map(is_padded, column.categories)))
            found.append(
                graph.apply("RegexFullMatch", [cells], f"is_{len(found)}", pattern=pattern)
            )
    joined = graph.apply("Concat", found, "found", axis=1)
    indicators = graph.apply("Cast", [joined], "indicators", to=TensorProto.FLOAT)
    members = graph.constant("members", np.eye(len(columns))[owners])
    known = graph.apply("MatMul", [indicators, members], "known")
    return indicators, graph.apply("Sub", [graph.constant("one", 1), known], "category_flags")


def _pattern(category: str, *, may_be_padded: bool) -> str:
    """Return an RE2 pattern for the cells that mean this, in any letter case and spacing."""
    meaning = meaning_of(category)
    if number := re.fullmatch(r"(-?)(\d+)(\.\d+)?", meaning) if not is_padded(category) else None:
        sign, whole, fraction = number.groups("")
        digits = f"[.,]{fraction[1:]}0*" if fraction else "([.,]0*)?"
        truth = {"0": "|false", "1": "|true"}.get(meaning, "")
        text = f"{sign or '[+]?'}{'0*' * may_be_padded}{whole}{digits}{truth}"
    else:
        spellings = dict.fromkeys((category, meaning))
        text = "|".join(f"{_SPACE}+".join(map(re.escape, it.split())) for it in spellings)
    return f"(?i){_SPACE}*({text}){_SPACE}*"
