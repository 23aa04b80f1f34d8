import os
import sys
from functools import cache
from pathlib import Path

from bundling.commands import ROOT, run
from bundling.targets import TARGETS


@cache
def wrapped_bundle(target):
    """Its folder, built afresh unless $EXACT_TEST_BUNDLES names a folder of ready ones."""
    if ready := os.environ.get("EXACT_TEST_BUNDLES"):
        return Path(ready, target).resolve()
    folder = TARGETS[target].folder / "bundle"
    TARGETS[target].python()  # In this process, so that a missing program is a reason to skip.
    run(sys.executable, ROOT / "scripts" / "build_app.py", "--target", target, folder)
    return folder
