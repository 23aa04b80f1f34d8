"""Charts in which each point is a genome: the Pareto front, and the best one's ancestry."""

from collections.abc import Sequence
from typing import NamedTuple

from exact_boinc.reports.charts import Axis, Chart, Point, Series, xs, ys
from exact_boinc.studies.search import records
from exact_boinc.studies.search.records import GenomeRecord
from exact_core.search.population import Candidate, front
from exact_core.tasks.task import Task

# Networks that have learned little would squeeze all others into a sliver of the chart.
_OUTLIERS, _TIMES_LEAST_ERROR, _LEAST_SPAN = 0.02, 3, 0.1


class Pareto(NamedTuple):
    """`front` has the cheapest first. `left_out` genomes lie below the chart.

    `cheaper` is the most accurate on it that can be exported and costs less than the best genome.
    """

    chart: Chart
    front: list[GenomeRecord]
    left_out: int
    cheaper: GenomeRecord | None


class Ancestry(NamedTuple):
    """`line` leads from the genome back to the first, through the fitter parent of each."""

    chart: Chart
    line: list[GenomeRecord]
    ancestors: int


def pareto(genomes: Sequence[GenomeRecord], best: GenomeRecord, task: Task) -> Pareto:
    """Charts merit against cost. A genome on the front beats all that cost as much or less."""
    assert best.validation
    points = {
        genome.number: (genome.cost.macs, task.merit(genome.validation))
        for genome in genomes
        if genome.validation and (genome.inserted or not _is_only_an_update(genome))
    }
    on_front = front(Candidate(*point, number) for number, point in points.items())
    accuracies = sorted(accuracy for _, accuracy in points.values())
    highest = accuracies[-1]
    floor = max(
        accuracies[int(_OUTLIERS * len(points))],
        highest - max(_TIMES_LEAST_ERROR * (1 - highest), _LEAST_SPAN),
    )
    floor = min(floor, points[best.number][1])
    shown: list[Point] = [point for point in points.values() if point[1] >= floor]
    steps = [number for number in on_front if points[number][1] >= floor]

    def note(number: int) -> str:
        return "Genome {}: {:,} multiply-adds, {:.2%}".format(number, *points[number])

    series = [
        Series("dots", [points[best.number]], "c1 large", "Best genome", [note(best.number)]),
        Series("steps", [points[n] for n in steps], "c0", "Pareto front", list(map(note, steps))),
        Series("dots", shown, "quiet crowd" if len(shown) > 500 else "quiet", "Trained genomes"),
    ]
    x = Axis.over(xs(series), "Multiply-adds per image", log=True, whole=True)
    y = Axis.over(ys(series), f"Validation {task.merit_name}", percent=True)
    by_number = {genome.number: genome for genome in genomes}
    choices = [by_number[number] for number in on_front]
    cheaper = (it for it in reversed(choices) if it.replayable and it.cost.macs < best.cost.macs)
    return Pareto(Chart(x, y, series), choices, len(points) - len(shown), next(cheaper, None))


def _is_only_an_update(genome: GenomeRecord) -> bool:
    """Says whether its result was merged or refused, and so is no network to choose."""
    return genome.merge is not None or genome.reason is not None


def ancestry(genomes: Sequence[GenomeRecord], best: GenomeRecord) -> Ancestry:
    """Charts the best genome's ancestors. A placeholder among them has no score, and no point."""
    family = {genome.number: genome for genome in [best, *records.ancestors(genomes, best.number)]}
    line = [best]
    while line[-1].parents:
        line.append(family[line[-1].parents[0]])
    points = {n: (n, genome.validation.loss) for n, genome in family.items() if genome.validation}
    links = [
        points[end]
        for child in points
        for parent in family[child].parents
        if parent in points
        for end in (parent, child)
    ]
    scored = [genome.number for genome in line if genome.validation]
    notes = [f"Genome {n}: {', '.join(family[n].operators) or 'no mutation'}" for n in scored]
    others = [points[n] for n in points.keys() - scored]
    series = [
        Series("line", [points[n] for n in scored], "c0", "Main line", notes),
        Series("dots", others, "quiet", "Ancestors by crossover" if others else ""),
        Series("links", links, "quiet"),
    ]
    x = Axis.over([0, best.number], "Genome", whole=True)
    y = Axis.over(ys(series), "Validation loss", log=True)
    return Ancestry(Chart(x, y, series), line, len(family) - 1)
