"""A federation's status, and a comparison of its optimizers, as text."""

from datetime import datetime
from statistics import fmean
from typing import Any

from exact_boinc.reports.terminal import status_text, text_table
from exact_boinc.studies import lifecycle
from exact_boinc.studies.federation.federation import Federation
from exact_core.federated.comparison import Comparison
from exact_core.federated.scores import Summary

_COMPARED = {
    "mean loss": "mean_loss",
    "final loss": "final_loss",
    "accuracy": "accuracy",
    "F1": "f1",
}


def headline(status: dict[str, Any]) -> str:
    done = f"{status['rounds_done']:,} of {status['rounds']:,} rounds"
    losses = [silo["probe_loss"] for silo in status["silos"] if silo["probe_loss"] is not None]
    return f"{done}, probe loss {fmean(losses):.4f}" if losses else done


def describe(status: dict[str, Any]) -> str:
    lines = {
        "data": "{data}, aggregate {aggregate}, seed {seed}".format_map(status),
        "done": headline(status),
    }
    if status["deadline"]:
        due = datetime.fromtimestamp(status["deadline"]).astimezone()
        lines["deadline"] = f"{due:%Y-%m-%d %H:%M %Z}, if {status['min_silos']} silos have answered"
    if status["digest"]:
        lines["digest"] = status["digest"]
    if status["silent_daemons"]:
        lines["warning"] = "no meta-learner is at work on this store; is it the project's (--db)?"
    silos = text_table(list(map(_silo_row, status["silos"])))
    return f"{status_text(status, lines)}\n\n{silos}"


def _silo_row(silo: dict[str, Any]) -> dict[str, str]:
    return {
        "silo": str(silo["number"]),
        "hidden": "x".join(map(str, silo["hidden"])),
        "host": str(silo["host"] or ""),
        "rows": f"{silo['rows']:,}" if silo["rows"] else "",
        "probe loss": "" if silo["probe_loss"] is None else f"{silo['probe_loss']:.4f}",
        "left out of the last round": silo["left_out"] or "",
        "this round": ": ".join(filter(None, [silo["state"], silo["problem"]])),
    }


def headway(federation: Federation) -> tuple[float, str, None]:
    now = lifecycle.status(federation)
    answered = sum(silo["state"] == "answered" for silo in now["silos"])
    fraction = (now["rounds_done"] + answered / len(now["silos"])) / now["rounds"]
    return fraction, headline(now), None


def comparison_table(comparison: Comparison) -> str:
    """Each figure with its standard deviation over the seeds."""
    return text_table([_comparison_row(*entry) for entry in comparison.optimizers.items()])


def _comparison_row(name: str, summary: Summary) -> dict[str, str]:
    row = {"optimizer": name}
    for heading, key in _COMPARED.items():
        value, spread = getattr(summary, key), getattr(summary.spread, key)
        row[heading] = "diverged" if value is None else f"{value:.3f} +/- {spread:.3f}"
    rates = sorted(summary.rates.values())
    row["rate"] = " to ".join(dict.fromkeys(f"{rate:g}" for rate in rates[:1] + rates[-1:]))
    return row
