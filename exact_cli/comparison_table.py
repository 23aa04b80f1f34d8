"""A comparison of optimizers as text."""

from exact_cli.text_table import text_table
from exact_core.federated.comparison import Comparison
from exact_core.federated.scores import Summary

_COLUMNS = {
    "mean loss": "mean_loss",
    "final loss": "final_loss",
    "accuracy": "accuracy",
    "F1": "f1",
}


def comparison_table(comparison: Comparison) -> str:
    """Each figure with its standard deviation over the seeds."""
    return text_table([_row(*entry) for entry in comparison.optimizers.items()])


def _row(name: str, summary: Summary) -> dict[str, str]:
    row = {"optimizer": name}
    for heading, key in _COLUMNS.items():
        value, spread = getattr(summary, key), getattr(summary.spread, key)
        row[heading] = "diverged" if value is None else f"{value:.3f} +/- {spread:.3f}"
    rates = sorted(summary.rates.values())
    row["rate"] = " to ".join(dict.fromkeys(f"{rate:g}" for rate in rates[:1] + rates[-1:]))
    return row
