"""The kernels against PyTorch in double precision."""

from array import array
from dataclasses import replace
from importlib import import_module

import pytest

from exact_core.federated.baselines import BASELINES, Annealed, ShortAdam
from exact_core.federated.optimizee import Optimizee, perceptron
from exact_core.federated.truncated import window_gradient
from exact_core.federated.whole_episodes import episode_gradient, scheduled
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer, Stepper
from tests.support.silos import random_optimizer, small_problem

pytestmark = pytest.mark.usefixtures("torch")

torch = pytest.importorskip("torch", reason="needs torch: make reference")
reference = import_module("tests.support.reference_lstm")
corrector = import_module("tests.support.reference_corrector")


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


def test_the_held_out_meta_gradient_is_autograds():
    (problem, held_out), optimizer = small_problem().split(3, 100), random_optimizer()
    assert (len(problem.rows), len(held_out)) == (45, 15)
    (model, twin), (_, judge) = twins(problem), twins(replace(problem, rows=held_out))
    stepper = Stepper(optimizer, problem.parameter_count)
    twin_stepper = reference.ReferenceOptimizer(optimizer, problem.parameter_count)
    for _ in range(2):
        gradient = window_gradient(model, stepper, 6, Stream(0, "unused"), held_out)
        expected = reference.reference_window_gradient(twin, twin_stepper, 6, judge)
        assert error(gradient, expected) < 1e-3


@pytest.mark.parametrize("hidden", [(), (17, 4)])
def test_clipped_gradients_and_probabilities_are_autograds(hidden, code_path):
    problem = small_problem(hidden, activation="relu", batch_size=7)
    model, twin = twins(problem)
    logits = twin.logits(twin.parameters.requires_grad_(), twin.values)
    assert error(model.probabilities(problem.rows), logits.detach().softmax(1).flatten()) < 1e-5

    losses = torch.nn.functional.cross_entropy(logits, twin.classes, reduction="none")
    each = torch.stack(
        [torch.autograd.grad(it, twin.parameters, retain_graph=True)[0] for it in losses]
    )
    bound, sums = each.norm(dim=1).median().item(), array("f", [0]) * problem.parameter_count
    network = perceptron(problem.schema, hidden, "relu", 7)
    network.clipped_sum(model.parameters, problem.rows.values, problem.rows.classes, bound, sums)
    assert error(sums, (bound / each.norm(dim=1)).clamp(max=1) @ each) < 2e-5


@pytest.mark.parametrize("is_learned", [False, True])
def test_the_tuned_rule_and_the_untrained_optimizer_are_pytorchs_adamw(is_learned):
    model, twin = twins(problem := small_problem())
    updater = Annealed(ShortAdam, 0.05, 0.1, 12, problem.widths)
    untrained = scheduled(Optimizer.untrained("adamw", 0.05, 0), problem, 12)
    model.train(untrained if is_learned else updater, 12)

    sizes = [45, 5, 15, 3]
    parts = [it.clone() for it in twin.parameters.split(sizes)]
    groups = [{"params": it, "weight_decay": 0.1 * (n % 2 == 0)} for n, it in enumerate(parts)]
    theirs = torch.optim.AdamW(groups, lr=0.05, betas=(0.9, 0.95), eps=1e-2)
    schedule = torch.optim.lr_scheduler.LinearLR(theirs, 1, 0, 12)
    for twin.step in range(12):
        for part, gradient in zip(parts, twin.loss_and_gradient()[1].split(sizes), strict=True):
            part.grad = gradient
        theirs.step()
        schedule.step()
        twin.parameters = torch.cat(parts)
    assert error(model.parameters, twin.parameters) < 1e-4


@pytest.mark.parametrize(("hidden", "steps"), [((2,), 2), ((5,), 23), ((7, 4), 11)])
def test_a_whole_episode_and_its_meta_gradient_are_autograds(hidden, steps, code_path):
    problem, held_out = small_problem(hidden, horizon=steps).split(3, steps)
    (model, twin), (_, judge) = twins(problem), twins(replace(problem, rows=held_out))
    optimizer = random_optimizer("adamw")
    gradient = episode_gradient(model, optimizer, held_out, Stream(0, "unused"))
    assert error(gradient, corrector.meta_gradient(twin, judge, problem, optimizer)) < 1e-3
    assert error(model.parameters, twin.parameters.detach()) < 1e-4
