"""A federation's loss curves, and its mixing weights by round."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from exact_boinc.reports.charts import Axis, Chart, Point, Series, band, colour, sampled, xs, ys
from exact_boinc.studies.federation.records import Round
from exact_core.federated.settings import FederationSettings

_MOST_ROUNDS = 100
_MOST_CURVES = 5
_METHODS = "lstm-federated", "lstm-local", "lstm-centralized", "adam", "rmsprop", "sgd", "adamw"


def comparison_chart(curves: Mapping[str, Sequence[float]]) -> Chart | None:
    """Charts each optimizer's loss.

    A baseline that its silo has not tuned is dashed, in its tuned colour.
    """
    series = []
    for name, curve in curves.items():
        method = name.removesuffix("-tuned").removesuffix("-default")
        method = method if method in _METHODS else "adamw"
        stroke = "" if name == _METHODS[0] else "thin"
        stroke += " dashed" * (name != method and not name.endswith("-tuned"))
        if curve:
            style = f"{colour(_METHODS.index(method))} {stroke}"
            series.append(Series("line", _by_step(curve), style, name))
    return _loss_chart(series, "Step", "Training loss") if series else None


def probe_charts(rounds: Sequence[Round], settings: FederationSettings) -> list[Chart]:
    """Charts each silo's mean probe loss by round, and the silos' mean curve in a few rounds."""
    curves = {
        closed.number: {silo: part.curve for silo, part in closed.silos.items() if part.curve}
        for closed in sampled(rounds, _MOST_ROUNDS)
    }
    curves = {number: of_round for number, of_round in curves.items() if of_round}
    if not curves:
        return []
    by_silo = [
        Series(
            "line",
            [(number, fmean(each[silo])) for number, each in curves.items() if silo in each],
            f"{colour(silo - 1)} thin",
            settings.name_of(silo),
        )
        for silo in settings.silos
    ]
    by_round = [
        Series(
            "line",
            _by_step(list(map(fmean, zip(*curves[number].values(), strict=True)))),
            "c9" if age == 0 else f"c9 thin faded-{age}",
            f"Round {number}",
        )
        for age, number in enumerate(sampled(list(curves)[::-1], _MOST_CURVES))
    ]
    return [
        _loss_chart(by_silo, "Round", "Mean loss"),
        _loss_chart(by_round, "Step", "Loss, mean of the silos"),
    ]


def model_chart(rounds: Sequence[Round], settings: FederationSettings) -> Chart | None:
    """Charts each silo's training loss by round."""
    shown, series = sampled(rounds, _MOST_ROUNDS), []
    for silo in settings.silos:
        if points := [(it.number, loss) for it in shown if (loss := it.silos[silo].loss)]:
            series.append(
                Series("line", points, f"{colour(silo - 1)} thin", settings.name_of(silo))
            )
    return _loss_chart(series, "Round", "Training loss") if series else None


def mixture_chart(rounds: Sequence[Round], silo: int, settings: FederationSettings) -> Chart:
    """Charts the share of each silo's result in this silo's next optimizer, as stacked bars."""
    shown = sampled(rounds, _MOST_ROUNDS)
    edges = [(closed.number - 0.5, closed.silos[silo].shares) for closed in shown]
    lower: list[Point] = [(edge, 0) for edge, _ in edges]
    series = []
    for source in shown[0].silos:
        upper = [
            (edge, below + shares.get(source, 0))
            for (edge, shares), (_, below) in zip(edges, lower, strict=True)
        ]
        series.append(band(lower, upper, f"{colour(source - 1)} solid", settings.name_of(source)))
        lower = upper
    x = Axis("Round", 0.5, shown[-1].number + 0.5, whole=True)
    return Chart(x, Axis("", 0, 1, percent=True), series)


def _by_step(curve: Sequence[float]) -> Sequence[Point]:
    return sampled(list(enumerate(curve, 1)))


def _loss_chart(series: list[Series], across: str, title: str) -> Chart:
    x, y = Axis.over(xs(series), across, whole=True), Axis.over(ys(series), title, log=True)
    return Chart(x, y, series)
