"""Pretrained networks from the Hugging Face hub, each pinned to one file."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from exact_core.errors import ExactError, FormatError
from exact_core.formats.model import Model
from exact_core.transfer.resnet import resnet

_FILE = "model.safetensors"


class Pretrained(NamedTuple):
    name: str
    revision: str
    sha256: str
    credit: str


PRETRAINED = (
    Pretrained(
        name="timm/resnet18.a1_in1k",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        credit="ResNet-18 by Wightman, Touvron and Jégou, trained on ImageNet; licence Apache-2.0",
    ),
)


def download(network: Pretrained) -> Path:
    """Only the first call needs a connection; the hub's cache keeps the file."""
    import huggingface_hub  # It is slow to load.

    try:
        return Path(huggingface_hub.hf_hub_download(network.name, _FILE, revision=network.revision))
    except Exception as error:  # They differ with the library's version and its HTTP client.
        raise ExactError(
            f"cannot download {network.name} ({str(error).splitlines()[0]}); without a "
            f"connection, get its {_FILE} elsewhere and give that file's path"
        ) from None


def read_pretrained(path: Path) -> tuple[Pretrained, Model]:
    """The checksum tells which one the file holds, and nothing else is parsed."""
    from safetensors.numpy import load_file

    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    for network in PRETRAINED:
        if network.sha256 == sha256:
            return network, resnet(load_file(path))
    names = ", ".join(network.name for network in PRETRAINED)
    raise FormatError(f"{path} is damaged, or none of {names}: its checksum is wrong")
