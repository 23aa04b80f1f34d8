"""The kernels against PyTorch in double precision."""

from importlib import import_module

import pytest

from exact_core.federated.baselines import BASELINES
from exact_core.federated.learner import window_gradient
from exact_core.federated.optimizee import Optimizee
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Stepper
from tests.support.silos import random_optimizer, small_problem
from tests.support.system import require_module

require_module("torch", "make reference")
torch = import_module("torch")
reference = import_module("tests.support.reference_lstm")


def error(values, expected):
    return float((reference.tensor(values) - expected).norm() / expected.norm())


def twins(problem, seed=7):
    model = Optimizee(problem, seed)
    return model, reference.ReferenceModel(problem, seed, model.parameters)


@pytest.mark.parametrize("activation", ["sigmoid", "relu"])
@pytest.mark.parametrize(
    ("hidden", "batch_size", "typecode"),
    [((1,), 1, "B"), ((15,), 16, "f"), ((16,), 17, "B"), ((33, 4, 17), 9, "f")],
)
def test_the_perceptron_has_autograds_loss_and_gradient(hidden, batch_size, typecode, activation):
    problem = small_problem(hidden, typecode, batch_size=batch_size, activation=activation)
    model, twin = twins(problem)
    loss, gradient = twin.loss_and_gradient()
    assert model.measure() == pytest.approx(loss.item(), rel=1e-5)
    assert error(model.gradients, gradient) < 2e-5

    logits = twin.logits(twin.parameters, twin.values)
    loss, predicted = model.classify(problem.rows)
    assert loss == pytest.approx(torch.nn.functional.cross_entropy(logits, twin.classes).item())
    assert predicted.tolist() == logits.argmax(dim=1).tolist()


@pytest.mark.parametrize("inputs", ["adam", "log-sign"])
@pytest.mark.parametrize(("hidden", "steps"), [((2,), 1), ((5,), 20), ((7, 4), 6)])
def test_the_meta_gradient_is_autograds_in_every_window(inputs, hidden, steps, code_path):
    problem, optimizer = small_problem(hidden), random_optimizer(inputs)
    model, twin = twins(problem)
    stepper = Stepper(optimizer, problem.parameter_count)
    twin_stepper = reference.ReferenceOptimizer(optimizer, problem.parameter_count)
    for _ in range(2):
        gradient = window_gradient(model, stepper, steps, Stream(0, "unused"))
        expected = reference.reference_window_gradient(twin, twin_stepper, steps)
        assert error(model.parameters, twin.parameters.detach()) < 1e-4
        assert error(gradient, expected) < 1e-3


def test_the_sampled_meta_gradient_is_unbiased():
    """The mean of many draws comes as near as their own scatter says it should."""
    problem, optimizer, count = (
        small_problem((6,), sampled_coordinates=16),
        random_optimizer(),
        5000,
    )
    _, twin = twins(problem)
    twin_stepper = reference.ReferenceOptimizer(optimizer, problem.parameter_count)
    exact = reference.reference_window_gradient(twin, twin_stepper, 3)

    def draw(seed):
        stepper = Stepper(optimizer, problem.parameter_count)
        gradient = window_gradient(Optimizee(problem, 7), stepper, 3, Stream(seed, "draw"))
        return torch.frombuffer(gradient, dtype=torch.float32)

    draws = torch.stack(list(map(draw, range(count)))).double()
    standard_error = draws.std(dim=0).norm() / count**0.5
    assert (draws.mean(dim=0) - exact).norm() < 3 * standard_error < 0.15 * exact.norm()


@pytest.mark.parametrize(
    ("name", "class_name"), [("adam", "Adam"), ("rmsprop", "RMSprop"), ("sgd", "SGD")]
)
def test_the_baselines_are_pytorchs_with_its_default_rates(name, class_name):
    model, twin = twins(small_problem())
    first = twin.parameters.clone()
    model.train(BASELINES[name].start(BASELINES[name].default_rate, len(first)), 30)
    optimizer = getattr(torch.optim, class_name)([twin.parameters.requires_grad_()])
    for twin.step in range(30):
        _, twin.parameters.grad = twin.loss_and_gradient()
        optimizer.step()
    moved = reference.tensor(model.parameters) - first
    assert error(moved, twin.parameters.detach() - first) < 1e-3
