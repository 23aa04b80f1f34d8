"""The LSTM optimizer and its optimizee in plain PyTorch, with autograd for every derivative."""

import math
from itertools import pairwise

import torch
from torch.nn import functional

from exact_core.kernel.rng import Stream

UNITS = 20


def tensor(values, dtype=torch.float64):
    return torch.tensor(values.tolist(), dtype=dtype)


class ReferenceOptimizer(torch.nn.Module):
    """Two of PyTorch's own LSTM cells. The kernel has one bias where they have two."""

    def __init__(self, optimizer, count, dtype=torch.float64):
        super().__init__()
        self.inputs, self.scale = optimizer.inputs, optimizer.scale
        self.first = torch.nn.LSTMCell(2, UNITS, dtype=dtype)
        self.second = torch.nn.LSTMCell(UNITS, UNITS, dtype=dtype)
        self.head = torch.nn.Linear(UNITS, 1, dtype=dtype)
        values = tensor(optimizer.weights, dtype)
        with torch.no_grad():
            self.first.bias_hh.zero_()
            self.second.bias_hh.zero_()
            for parameter, places in self._layout():
                parameter.copy_(values[places].view_as(parameter))
        self.memory = [None, None]
        self.mean = self.square = torch.zeros(count, dtype=dtype)

    def _layout(self):
        sizes = [4 * UNITS * (3 + UNITS), 4 * UNITS * (2 * UNITS + 1), 1 + UNITS]
        first, second, head = torch.arange(sum(sizes)).split(sizes)
        places = [
            *first.view(4 * UNITS, -1).split([2, UNITS, 1], dim=1),
            *second.view(4 * UNITS, -1).split([UNITS, 1, UNITS], dim=1),
            *head.split([1, UNITS]),
        ]
        parameters = [
            *(self.first.weight_ih, self.first.weight_hh, self.first.bias_ih),
            *(self.second.weight_ih, self.second.bias_ih, self.second.weight_hh),
            *(self.head.bias, self.head.weight),
        ]
        return [(parameter, at.flatten()) for parameter, at in zip(parameters, places, strict=True)]

    def forward(self, gradient):
        self.memory[0] = self.first(torch.stack(self._features(gradient), dim=1), self.memory[0])
        self.memory[1] = self.second(self.memory[0][0], self.memory[1])
        output = self.head(self.memory[1][0]).squeeze(1)
        return self.scale * (output.tanh() if self.inputs == "adam" else output)

    def _features(self, gradient):
        if self.inputs == "log-sign":
            return (gradient.abs().log() / 10).clamp(min=-1), (gradient * math.exp(10)).clamp(-1, 1)
        self.mean = 0.95 * self.mean + 0.05 * gradient
        self.square = 0.95 * self.square + 0.05 * gradient**2
        size = self.square.sqrt() + 1e-8
        return self.mean / size, gradient / size

    def truncate(self):
        self.zero_grad()
        self.memory = [pair and tuple(part.detach() for part in pair) for pair in self.memory]

    def flat_gradient(self):
        places, gradients = zip(*((at, p.grad.flatten()) for p, at in self._layout()), strict=True)
        return torch.cat(gradients)[torch.cat(places).argsort()]


class ReferenceModel:
    """It draws the batches of an `Optimizee` with the same seed."""

    def __init__(self, task, seed, parameters, dtype=torch.float64):
        self.task, self.seed, self.step = task, seed, 0
        self.parameters = tensor(parameters, dtype)
        rows, schema = task.rows, task.schema
        values = tensor(rows.values, dtype).view(len(rows), -1)
        values /= 255 if rows.values.typecode == "B" else 1
        self.values = (values - tensor(schema.centres, dtype)) * tensor(schema.factors, dtype)
        self.classes = tensor(rows.classes, torch.int64)

    def logits(self, parameters, values):
        activation = getattr(torch, self.task.training.activation)
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(self.task.widths)]
        layers = parameters.split(list(map(math.prod, shapes)))
        for depth, (layer, shape) in enumerate(zip(layers, shapes, strict=True)):
            weights, biases = layer.view(shape).split([shape[0] - 1, 1])
            values = torch.addmm(biases, activation(values) if depth else values, weights)
        return values

    def loss_and_gradient(self, purpose="batch"):
        if not self.parameters.requires_grad:
            self.parameters.requires_grad_()
        draws = Stream(self.seed, purpose, self.step)
        batch = [draws.below(len(self.classes)) for _ in range(self.task.training.batch_size)]
        logits = self.logits(self.parameters, self.values[batch])
        loss = functional.cross_entropy(logits, self.classes[batch])
        return loss, torch.autograd.grad(loss, self.parameters, retain_graph=True)[0]


def reference_window_gradient(model, optimizer, steps, judge=None):
    """The gradient of the summed losses after each of `steps`, without second derivatives.

    `judge` is a model of the held-out rows, whose losses then take their place.
    """
    optimizer.truncate()
    model.parameters = model.parameters.detach()
    _, gradient = model.loss_and_gradient()
    total = 0
    for _ in range(steps):
        model.parameters = model.parameters + optimizer(gradient)
        model.step += 1
        loss, gradient = model.loss_and_gradient()
        if judge:
            judge.parameters, judge.step = model.parameters, model.step
            loss, _ = judge.loss_and_gradient("held-out batch")
        total = total + loss
    total.backward()
    return optimizer.flat_gradient()
