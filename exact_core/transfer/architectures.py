"""The pretrained networks that can be read, from tensors named as in timm and torchvision."""

from collections.abc import Iterator
from itertools import count, takewhile

from exact_core.errors import FormatError, GenomeError
from exact_core.formats.model import Model
from exact_core.genome.genes import Node
from exact_core.transfer.tensors import Builder, Tensors

KNOWN = "ResNet-18 and MobileNetV4-Conv-Small"


def model_of(tensors: Tensors) -> tuple[str, Model]:
    """Returns the architecture's name and the model. It must use every tensor."""
    name, build = (
        ("MobileNetV4", _mobilenet) if "conv_stem.weight" in tensors else ("ResNet", _resnet)
    )
    try:
        # MobileNet's features lose most of their worth once its statistics are measured anew.
        return name, build(Builder(tensors, freezes_norms=build is _mobilenet))
    except KeyError as error:
        raise FormatError(f"it is none of {KNOWN}: it lacks the tensor {error}") from None
    except (ValueError, IndexError, GenomeError) as error:
        raise FormatError(f"it is none of {KNOWN}: {error}") from None


def _resnet(builder: Builder) -> Model:
    stem = builder.convolution(builder.nodes[0], "conv1", "bn1", "relu", stride=2)
    last = builder.plain("max_pool", [stem], "none", side=3, stride=2)
    for block in (it for stage in range(1, 5) for it in _blocks(builder, f"layer{stage}", "conv1")):
        shortcut = f"{block}.downsample"
        stride = 2 if builder.has(f"{shortcut}.0") else 1
        inner = builder.convolution(last, f"{block}.conv1", f"{block}.bn1", "relu", stride)
        change = builder.convolution(inner, f"{block}.conv2", f"{block}.bn2", "none")
        if stride > 1:
            last = builder.convolution(last, f"{shortcut}.0", f"{shortcut}.1", "none", stride)
        last = builder.plain("identity", [change, last], "relu")
    return builder.finish(builder.plain("global_mean", [last], "none"), "fc")


def _mobilenet(builder: Builder) -> Model:
    """The first block of each stage but the last halves the maps."""
    last = builder.convolution(builder.nodes[0], "conv_stem", "bn1", "relu", stride=2)
    for stage in range(5):
        for block in _blocks(builder, f"blocks.{stage}", "conv", "pw_exp.conv"):
            stride = 2 if stage < 4 and block.endswith(".0") else 1
            if builder.has(f"{block}.conv"):
                last = builder.convolution(last, f"{block}.conv", f"{block}.bn1", "relu", stride)
            else:
                last = _inverted_bottleneck(builder, last, block, stride)
    pooled = builder.plain("global_mean", [last], "none")
    features = builder.convolution(pooled, "conv_head", "norm_head", "relu")
    return builder.finish(features, "classifier")


def _inverted_bottleneck(builder: Builder, source: Node, block: str, stride: int) -> Node:
    strided, last = "dw_mid" if builder.has(f"{block}.dw_mid.conv") else "dw_start", source
    for part in "dw_start", "pw_exp", "dw_mid", "pw_proj":
        if builder.has(filters := f"{block}.{part}.conv"):
            last = builder.convolution(
                last,
                filters,
                f"{block}.{part}.bn",
                "relu" if part in ("pw_exp", "dw_mid") else "none",
                stride if part == strided else 1,
            )
    keeps_shape = stride == 1 and last.maps == source.maps
    return builder.plain("identity", [last, source], "none") if keeps_shape else last


def _blocks(builder: Builder, stage: str, *firsts: str) -> Iterator[str]:
    names = (f"{stage}.{number}" for number in count())
    return takewhile(lambda name: any(builder.has(f"{name}.{it}") for it in firsts), names)
