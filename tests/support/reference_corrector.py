"""The corrected AdamW of docs/optimizer.md, in PyTorch and double precision."""

import math
from itertools import pairwise

import torch

UNITS = 4


def by_coordinate(widths):
    """Each coordinate's fan-in, and whether it is a bias, and in the last layer."""
    rows = []
    for layer, (inputs, outputs) in enumerate(pairwise(widths), 2):
        last = layer == len(widths)
        rows += [(inputs, 0, last)] * (inputs * outputs) + [(inputs, 1, last)] * outputs
    return torch.tensor(rows, dtype=torch.float64).T


def train(model, widths, rows, weights, rate, steps):
    """Moves the model's parameters, so that autograd reaches the weights. Gives its losses."""
    fan_in, is_bias, is_last = by_coordinate(widths)
    gate_weights, head = weights.view(-1, 15).split([4 * UNITS, 2])
    hidden = cell = torch.zeros(UNITS, len(fan_in), dtype=torch.float64)
    mean = square = torch.zeros_like(fan_in)
    losses = []
    for model.step in range(steps):
        loss, gradient = model.loss_and_gradient()
        step, gradient, still = model.step, gradient.detach(), model.parameters.detach()
        losses.append(loss.item())
        mean, square = 0.9 * mean + 0.1 * gradient, 0.95 * square + 0.05 * gradient**2
        size = (square / (1 - 0.95 ** (step + 1))).sqrt() + 1e-2
        direction = mean / (1 - 0.9 ** (step + 1)) / size
        if step % 5 == 0:
            one = torch.ones_like(fan_in)
            inputs = [
                *(3 * direction.abs() - 1, direction * gradient / size),
                *(3 * direction * still.tanh(), still.abs(), size.log() / 2 + 2.5),
                *((2 * step / steps - 1) * one, math.log(rows / 200) * one, (fan_in / 30).log()),
                *(is_bias, is_last, one),
            ]
            gates = gate_weights @ torch.stack([*hidden, *inputs])
            write, keep, new, show = gates.split(UNITS)
            cell = keep.sigmoid() * cell + write.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()
            on_rate, on_decay = (4 * (head @ torch.stack([*hidden, *inputs]) / 4).tanh()).exp()
        now = rate * (1 - step / steps)
        kept = 1 - now * 0.1 * (1 - is_bias) * on_decay
        model.parameters = kept * model.parameters - now * on_rate * direction
    return losses


def meta_gradient(model, judge, problem, optimizer):
    """That of log(loss + 0.1) on the judge's rows, after a whole episode."""
    weights = torch.tensor(optimizer.weights.tolist(), dtype=torch.float64, requires_grad=True)
    steps = problem.training.horizon
    train(model, problem.widths, len(problem.rows), weights, optimizer.scale, steps)
    logits = judge.logits(model.parameters, judge.values)
    loss = torch.nn.functional.cross_entropy(logits, judge.classes)
    return torch.autograd.grad((loss + 0.1).log(), weights)[0]
