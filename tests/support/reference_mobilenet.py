"""MobileNetV4-Conv-Small in PyTorch, from its published description."""

import torch
from torch.nn import functional

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def features(tensors, images):
    """Of images with values from 0 to 1."""

    def layer(values, filters, norm, stride=1, relu=True):
        weight = tensors[f"{filters}.weight"]
        groups, padding = values.shape[1] // weight.shape[1], weight.shape[-1] // 2
        sums = functional.conv2d(values, weight, None, stride, padding, groups=groups)
        rows = (tensors[f"{norm}.{it}"] for it in ("running_mean", "running_var", "weight", "bias"))
        normal = functional.batch_norm(sums, *rows)
        return normal.relu() if relu else normal

    mean, deviation = torch.tensor([MEAN, DEVIATION])[..., None, None]
    values = layer((images - mean) / deviation, "conv_stem", "bn1", 2)
    for block in "0.0", "0.1", "1.0", "1.1":
        name = f"blocks.{block}"
        values = layer(values, f"{name}.conv", f"{name}.bn1", 2 if block[2] == "0" else 1)
    for stage, number in ((stage, number) for stage in (2, 3) for number in range(6)):
        skipped = values
        for part, relu in (
            ("dw_start", False),
            ("pw_exp", True),
            ("dw_mid", True),
            ("pw_proj", False),
        ):
            if f"{(name := f'blocks.{stage}.{number}.{part}')}.conv.weight" in tensors:
                stride = 2 if (part, number) == ("dw_mid", 0) else 1
                values = layer(values, f"{name}.conv", f"{name}.bn", stride, relu)
        values = values + skipped if number else values
    pooled = layer(values, "blocks.4.0.conv", "blocks.4.0.bn1").mean((2, 3), keepdim=True)
    return layer(pooled, "conv_head", "norm_head").flatten(1)


def log_probabilities(tensors, pixels):
    found = features(tensors, torch.tensor(pixels) / 255)
    logits = functional.linear(found, tensors["classifier.weight"], tensors["classifier.bias"])
    return logits.log_softmax(1).numpy()
