"""What the user calls TOPOLOGY: a built-in name, a JSON file or a model."""

from pathlib import Path

from exact_core.errors import ExactError
from exact_core.files import read_file
from exact_core.formats.model import Model, read_model
from exact_core.formats.topology import read_topology
from exact_core.genome.graph import Genome

BUILT_IN = ("small", "medium", "paper", "layered")


def load_network(name: str) -> tuple[Genome, Model | None]:
    path = Path(__file__).with_name(f"{name}.json") if name in BUILT_IN else Path(name)
    if not path.is_file():
        raise ExactError(f"{name} is neither a file nor one of {', '.join(BUILT_IN)}")
    return read_file(path, _parse)


def _parse(content: bytes) -> tuple[Genome, Model | None]:
    if content.startswith(b"exact "):
        model = read_model(content)
        return model.genome, model
    return read_topology(content), None
