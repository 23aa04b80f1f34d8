"""Charts in which each point is a genome: the Pareto front, and the best one's ancestry."""

from collections.abc import Sequence
from typing import NamedTuple

from exact_boinc.reports.charts import Axis, Chart, Point, Series, xs, ys
from exact_boinc.studies.search import records
from exact_boinc.studies.search.records import GenomeRecord

# A few networks that learned nothing would squeeze all others into a sliver of the chart.
_OUTLIERS = 0.02


class Pareto(NamedTuple):
    """`front` has the cheapest first. `left_out` genomes lie below the chart."""

    chart: Chart
    front: list[GenomeRecord]
    left_out: int


class Ancestry(NamedTuple):
    """`line` leads from the genome back to the first, through the fitter parent of each."""

    chart: Chart
    line: list[GenomeRecord]
    ancestors: int


def pareto(genomes: Sequence[GenomeRecord], best: GenomeRecord) -> Pareto:
    """On the front, every genome is more accurate than all that cost as much or less."""
    assert best.validation
    points = {
        genome.number: (genome.cost.macs, genome.validation.accuracy)
        for genome in genomes
        # A sibling's score on a sample could top the chart by chance.
        if genome.validation and genome.validation.examples == best.validation.examples
    }
    front: list[int] = []
    for number in sorted(points, key=lambda number: (points[number][0], -points[number][1])):
        if not front or points[number][1] > points[front[-1]][1]:
            front.append(number)
    accuracies = sorted(accuracy for _, accuracy in points.values())
    floor = min(
        accuracies[int(_OUTLIERS * len(points))], points[front[0]][1], points[best.number][1]
    )
    shown: list[Point] = [point for point in points.values() if point[1] >= floor]

    def note(number: int) -> str:
        return "Genome {}: {:,} multiply-adds, {:.2%}".format(number, *points[number])

    series = [
        Series("dots", [points[best.number]], "c1 large", "Best genome", [note(best.number)]),
        Series("steps", [points[n] for n in front], "c0", "Pareto front", list(map(note, front))),
        Series("dots", shown, "quiet crowd" if len(shown) > 500 else "quiet", "Trained genomes"),
    ]
    x = Axis.over(xs(series), "Multiply-adds per image", log=True, whole=True)
    y = Axis.over(ys(series), "Validation accuracy", percent=True)
    by_number = {genome.number: genome for genome in genomes}
    return Pareto(Chart(x, y, series), [by_number[n] for n in front], len(points) - len(shown))


def ancestry(genomes: Sequence[GenomeRecord], best: GenomeRecord) -> Ancestry:
    """A placeholder can be a parent, so an ancestor may have no score, and then no point."""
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
