"""A network of layers in PyTorch, with the kernel's update and no augmentation, to time against."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from exact_core.kernel.layer_spec import Architecture, Edge, Norm, Operation, Step


def training_step(
    net: Architecture, batch: int, threads: int, rule: Step, device: str = "cpu"
) -> Callable[[], None]:
    """The network must be a plain chain. Its channels come last, which is faster."""
    first, *hidden, last = net.layers
    modules: list[nn.Module] = []
    for edge, layer in zip(sorted(net.edges, key=lambda it: it.target), hidden, strict=False):
        modules += _modules_of(edge, net)
        modules += [nn.BatchNorm2d(layer.maps)] * (layer.norm == Norm.BATCH)
        modules += [nn.ReLU(inplace=True)] * layer.relu
    modules += nn.Flatten(), nn.Linear(hidden[-1].maps * hidden[-1].pixels, last.maps)
    network = nn.Sequential(*modules).to(device)
    filters = [weight for weight in network.parameters() if weight.ndim == 4]
    for weight in filters:
        weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    velocities = [torch.zeros_like(weight) for weight in filters]
    rest = [weight for weight in network.parameters() if weight.ndim < 4]
    nesterov = torch.optim.SGD(rest, rule.rate, rule.momentum, nesterov=True)
    images = torch.randn(batch, first.maps, first.height, first.width, device=device)
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(10, [batch], device=device)
    torch.backends.cudnn.allow_tf32 = False

    def step() -> None:
        torch.set_num_threads(threads)
        network.zero_grad()
        loss = nn.functional.cross_entropy(network(images), labels, label_smoothing=0.1)
        loss.backward()
        nesterov.step()
        with torch.no_grad():
            for weight, velocity in zip(filters, velocities, strict=True):
                _muon(weight, velocity, rule)
        loss.item()  # Waits for a GPU.

    return step


def _modules_of(edge: Edge, net: Architecture) -> list[nn.Module]:
    if edge.operation == Operation.GLOBAL_MAX:
        return [nn.AdaptiveMaxPool2d(1)]
    if edge.operation == Operation.GLOBAL_MEAN:
        return [nn.AdaptiveAvgPool2d(1)]
    source, target, (down, across) = (
        net.layers[edge.source],
        net.layers[edge.target],
        edge.window.axes,
    )
    convolution = nn.Conv2d(
        source.maps,
        target.maps,
        (down.taps, across.taps),
        (down.stride, across.stride),
        (down.padding, across.padding),
        (down.dilation, across.dilation),
        groups=source.maps if edge.operation == Operation.DEPTHWISE else 1,
        bias=False,
    )
    pool = nn.MaxPool2d(edge.window.pooled(source.height, source.width))
    return [convolution, pool] if edge.halved else [convolution]


def _muon(weight: Tensor, velocity: Tensor, rule: Step) -> None:
    assert weight.grad is not None
    velocity.mul_(rule.muon_momentum).add_(weight.grad)
    matrix = weight.grad.add(velocity, alpha=rule.muon_momentum).flatten(1)
    is_tall = len(matrix) > matrix.shape[1]
    matrix = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(rule.newton_steps):
        square = matrix.mm(matrix.T)
        odd_powers = square.addmm(square, square, beta=-4.775, alpha=2.0315)
        matrix = matrix.addmm(odd_powers, matrix, beta=3.4445)
    weight *= len(weight) ** 0.5 / weight.norm()
    weight -= rule.muon_rate * (matrix.T if is_tall else matrix).reshape(weight.shape)
