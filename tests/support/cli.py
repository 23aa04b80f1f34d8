"""Runs the `exact` command as a user would."""

import subprocess
import sys

from click.testing import CliRunner

from exact_cli.main import main

EXACT = [sys.executable, "-m", "exact_cli"]


def exact(*arguments):
    """Standard output of a command that must succeed."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(*arguments):
    """Standard error of a command that must fail, without a traceback."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != 0, result.output
    return result.stderr


def start_exact(*arguments, under=(), **options):
    """The command as a process group of its own, for tests that send it signals."""
    return subprocess.Popen(
        [*under, *EXACT, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )
