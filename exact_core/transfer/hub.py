"""Pretrained networks from the Hugging Face hub, each pinned to one file."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from exact_core.errors import ExactError, FormatError
from exact_core.formats.model import Model
from exact_core.limits import MAX_WEIGHTS
from exact_core.transfer.architectures import model_of

_HUB = "https://huggingface.co"
_FILE = "model.safetensors"
_TIMEOUT_SECONDS = 30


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
    Pretrained(
        name="timm/mobilenetv4_conv_small.e2400_r224_in1k",
        revision="331fb803779522b685cf942e15f914fb6741c1eb",
        sha256="7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
        credit="MobileNetV4 by Qin and others, trained on ImageNet by Wightman; licence Apache-2.0",
    ),
)


def download(network: Pretrained) -> Path:
    """Gives the network's file from the user's cache, and fetches it if it is absent or damaged.

    The variables are those of the hub's own client, so that a site's mirror serves both.
    """
    import pooch  # It is slow to load.

    def fetch(url: str, file: str, _: object) -> None:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
            raise ConnectionError("HF_HUB_OFFLINE is set")
        timeout = float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT") or _TIMEOUT_SECONDS)
        pooch.HTTPDownloader(timeout=timeout)(url, file, None)

    hub = (os.environ.get("HF_ENDPOINT") or _HUB).rstrip("/")
    cache = pooch.Pooch(
        Path(pooch.os_cache("exact-boinc"), network.name),
        f"{hub}/{network.name}/resolve/{network.revision}/",
        registry={_FILE: network.sha256},
    )
    try:
        return Path(cache.fetch(_FILE, downloader=fetch))
    except (OSError, ValueError) as error:
        raise ExactError(
            f"cannot download {network.name} ({error}); without a connection, "
            f"get its {_FILE} elsewhere and give that file's path"
        ) from None


def read_pretrained(path: Path) -> tuple[str, str, Model]:
    """Returns a network's name, its credit and the model. The checksum tells the hub's own."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    if path.stat().st_size > 8 * MAX_WEIGHTS:
        raise FormatError(f"{path} is too large for a network of {MAX_WEIGHTS:,} weights")
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    try:
        architecture, model = model_of(load_file(path))
    except (SafetensorError, TypeError) as error:
        raise FormatError(
            f"{path} is damaged, or has tensors of an unknown type: {error}"
        ) from None
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    known = (it for it in PRETRAINED if it.sha256 == sha256)
    name, _, _, credit = next(known, (path.name, "", "", f"a {architecture} of your own"))
    return name, credit, model
