"""He and others' ResNet-18 in PyTorch, straight on the tensors of timm's file."""

import numpy as np
import torch
from torch.nn import functional

_SCALES = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def features(tensors, images):
    """Of images with values from 0 to 1."""

    def unit(x, convolution, norm, stride=1):
        filters = tensors[f"{convolution}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        rows = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(tensors[f"{norm}.{row}"] for row in rows))

    x = (images - _SCALES[0]) / _SCALES[1]
    x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, place in np.ndindex(4, 2):
        block, stride = f"layer{stage + 1}.{place}", 2 if stage and not place else 1
        inner = unit(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        if stride == 2:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + unit(inner, f"{block}.conv2", f"{block}.bn2")).relu()
    return x.mean((2, 3))


def log_probabilities(tensors, pixels):
    """In double precision."""
    tensors = {name: tensor.double() for name, tensor in tensors.items()}
    pooled = features(tensors, torch.tensor(pixels).double() / 255)
    return (
        functional.linear(pooled, tensors["fc.weight"], tensors["fc.bias"]).log_softmax(1).numpy()
    )
