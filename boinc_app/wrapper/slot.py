"""What the BOINC client leaves for a task, read without BOINC's library."""

import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

from boinc_app.arguments import argument_parser
from boinc_app.failures import TaskError
from exact_core.exit_status import ExitStatus

_DEFAULT_CHECKPOINT_SECONDS = 60


class Slot:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def resolve(self, open_name: str) -> Path:
        """The name is a small file that points at the real one, or else the real one itself."""
        path = self.folder / open_name
        return self.folder / (_value_in(path, "soft_link", first_bytes=512) or open_name)

    def checkpoint_seconds(self) -> float:
        asked = _value_in(self.folder / "init_data.xml", "checkpoint_period")
        return float(asked or _DEFAULT_CHECKPOINT_SECONDS)

    def private_files(self) -> list[Path]:
        """Wrappers differ in how they pass arguments on, so these come from app_config.xml itself.

        Its entry names the plan class without the wrapper, which would refuse unknown arguments.
        """
        config = self.resolve("job").resolve().with_name("app_config.xml")
        if not config.exists():
            return []
        try:
            lines = ElementTree.parse(config).iterfind("app_version/cmdline")
        except ElementTree.ParseError as error:
            reason = f"app_config.xml is not well-formed XML at line {error.position[0]}"
            raise TaskError(ExitStatus.NO_PRIVATE_FILE, reason) from None
        # As the client splits a command line: quotes group, and a backslash is a backslash.
        words = [word for line in lines for word in shlex.split(line.text or "", posix=False)]
        options, _ = argument_parser().parse_known_args([word.strip("'\"") for word in words])
        return list(options.private_data)


def _value_in(path: Path, tag: str, first_bytes: int = -1) -> str | None:
    """By pattern, as BOINC reads them: the client's files need not be well-formed XML."""
    if not path.exists():
        return None
    with path.open("rb") as file:
        found = re.search(f"<{tag}>(.*?)</{tag}>".encode(), file.read(first_bytes))
    return found[1].decode() if found else None
