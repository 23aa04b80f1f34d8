"""How soon the frozen app obeys the client's orders. The target is 2 seconds. Run `make app` first.

python -m benchmarks.app_response mnist
"""

import random
import tempfile
import time
from pathlib import Path

import click

from benchmarks.app_resources import app_option, tasks
from tests.support.slot import Slot

TARGET_SECONDS = 2
ORDERS = ("suspend", "quit", "abort")


def delay(slot: Slot, order: str) -> float:
    """From the order's arrival until the process sleeps or is gone. Quit includes a checkpoint."""
    for checkpoint in slot.folder.glob("checkpoint*"):
        checkpoint.unlink()
    slot.start()
    slot.wait_until(slot.progress, "progress")
    time.sleep(random.random() / 4)
    began = time.perf_counter()
    slot.order(order)
    while slot.process.poll() is None:
        if order == "suspend" and slot.order_taken() and slot.process.status() == "sleeping":
            break
        time.sleep(0.002)
    seconds = time.perf_counter() - began
    slot.kill()
    if order == "quit" and not (slot.folder / "checkpoint").exists():
        raise click.ClickException("the app quit without a checkpoint")
    return seconds


@click.command(help=__doc__)
@click.argument("source", metavar="DATA")
@app_option
@click.option("--repeats", default=5, show_default=True)
def main(source: str, bundle: Path, repeats: int) -> None:
    worst = 0.0
    for name, job, data in tasks(source):
        with tempfile.TemporaryDirectory() as folder:
            slot = Slot(Path(folder), bundle, job, data)
            slowest = {order: max(delay(slot, order) for _ in range(repeats)) for order in ORDERS}
        click.echo(f"{name:25} " + ", ".join(f"{key} {slowest[key]:.2f} s" for key in ORDERS))
        worst = max(worst, *slowest.values())
    if worst > TARGET_SECONDS:
        raise click.ClickException(f"over the target of {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
