"""Made-up clinics whose tables have text, gaps and differences, and a known risk."""

from pathlib import Path

import numpy as np

from tests.support.datasets import write_rows

HEADER = ["id", "age", "cholesterol", "pain", "smoker", *(f"lab {n}" for n in range(8)), "outcome"]
PAIN = {"none": -1.0, "dull": 0.0, "sharp": 1.5}


def clinic(count, seed):
    """Rows under HEADER. A tenth lack their age, and a fifth have a cholesterol of 0."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        age, cholesterol, labs = (
            rng.normal(60, 12),
            rng.normal(240, 30),
            rng.normal(size=8).round(2),
        )
        pain, smoker = rng.choice(list(PAIN)), rng.random() < 0.3
        risk = (age - 60) / 12 + PAIN[pain] + smoker + 0.5 * labs.sum() - 0.5
        rows.append(
            [
                f"P{seed}-{number}",
                "?" if rng.random() < 0.1 else round(age),
                0 if rng.random() < 0.2 else round(cholesterol),
                pain,
                "yes" if smoker else "no",
                *labs,
                "ill" if rng.logistic() < 1.5 * risk else "well",
            ]
        )
    return rows


def write_clinics(count=80, names=("north", "south", "east", "west")):
    """Into the working folder."""
    return [
        write_rows(Path(f"{name}.csv"), [HEADER, *clinic(count, seed)])
        for seed, name in enumerate(names)
    ]
