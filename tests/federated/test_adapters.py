"""The optimizer outside the suite, with NumPy and with PyTorch."""

import copy
import importlib
import io
import subprocess
import sys
from array import array

import numpy as np
import pytest

from exact_boinc import ExactError
from exact_boinc.optimizer import LearnedOptimizer
from exact_core.federated.learner import RoundPosition
from exact_core.federated.round import learner_for
from exact_core.formats.optimizer import write_optimizer
from exact_core.optimizer import Optimizer
from tests.support.silos import small_problem

SHAPES = [(7, 5), (5,), (), (0, 3)]
PROBLEM = small_problem(episodes=12, horizon=60, meta_rate=0.01)


@pytest.fixture(scope="module", params=["adamw", "adam"])
def learned(request):
    start = Optimizer.untrained(request.param, 0.1, seed=0)
    return learner_for(start, [PROBLEM], 0, RoundPosition()).run()


@pytest.fixture
def path(learned, tmp_path):
    (tmp_path / "small.optimizer").write_bytes(write_optimizer(learned))
    return tmp_path / "small.optimizer"


@pytest.fixture
def adapter(torch):
    return importlib.import_module("exact_boinc.torch").LSTMOptimizer


def arrays(seed):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.normal(size=shape), np.float32) for shape in SHAPES]


def flat(values):
    return np.concatenate([np.ravel(part) for part in values])


def after_three_steps(optimizer):
    parameters = [np.ravel(it) for it in arrays(0) if it.size]
    for place, values in enumerate(parameters):
        stepper = optimizer.at_work(values.size)
        for step in (1, 2, 3):
            values += stepper.update(
                *(array("f", it.ravel()) for it in (values, arrays(step)[place]))
            )
    return flat(parameters)


@pytest.mark.parametrize("order", ["C", "F"])
def test_numpy_arrays_move_by_the_kernels_bits(path, learned, order):
    parameters = [np.array(values, order=order) for values in arrays(0)]
    optimizer = LearnedOptimizer(parameters, path)
    for step in (1, 2, 3):
        optimizer.step([np.array(values, np.float64, order=order) for values in arrays(step)])
    assert flat(parameters).tobytes() == after_three_steps(learned).tobytes()


def test_lr_multiplies_the_update(path):
    whole, half = np.zeros(3), np.zeros(3)
    LearnedOptimizer([whole], path).step([[1, -2, 3]])
    LearnedOptimizer([half], path, lr=0.5).step([[1, -2, 3]])
    assert whole.all()
    assert list(half) == list(whole / 2)


@pytest.mark.parametrize(
    "last", [[np.nan, 0], [np.inf, 0], [1e300, 0], [1j, 0], [1, 2, 3]], ids=str
)
def test_a_refused_gradient_leaves_parameters_and_state_as_they_were(path, last):
    parameters, expected = [np.zeros(2), np.zeros(2)], [np.zeros(2), np.zeros(2)]
    optimizer = LearnedOptimizer(parameters, path)
    with pytest.raises(ExactError, match="gradient"):
        optimizer.step([[1, 2], last])
    optimizer.step([[1, 2], [3, 4]])
    LearnedOptimizer(expected, path).step([[1, 2], [3, 4]])
    assert np.array_equal(parameters, expected)


@pytest.mark.parametrize("parameters", [np.zeros((2, 2)), [[0.0]], [np.zeros(2, int)]], ids=repr)
def test_parameters_that_cannot_move_in_place_are_refused(path, parameters):
    with pytest.raises(ExactError, match="list of writable NumPy arrays"):
        LearnedOptimizer(parameters, path)


def test_a_damaged_file_is_named(path):
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ExactError, match=r"small\.optimizer: .*cut short"):
        LearnedOptimizer([], path)


def test_the_numpy_interface_needs_no_pytorch():
    check = "import sys, exact_boinc.optimizer; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("handover", ["none", "state_dict", "deepcopy"])
def test_tensors_move_by_the_kernels_bits(path, learned, torch, adapter, handover):
    unused = torch.zeros(2, requires_grad=True)
    optimizer = adapter([*(torch.tensor(a, requires_grad=True) for a in arrays(0)), unused], path)
    for step in (1, 2, 3):
        if handover == "deepcopy":
            optimizer = copy.deepcopy(optimizer)
        parameters = optimizer.param_groups[0]["params"]
        if handover == "state_dict":
            torch.save(optimizer.state_dict(), saved := io.BytesIO())
            optimizer = adapter(parameters, path)
            optimizer.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
        for parameter, gradient in zip(parameters, arrays(step), strict=False):
            parameter.grad = torch.tensor(gradient)
        optimizer.step()
    moved = flat([parameter.detach().numpy() for parameter in parameters[:-1]])
    assert moved.tobytes() == after_three_steps(learned).tobytes()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_saved_state_is_not_rounded_to_its_parameters_type(path, torch, adapter, dtype):
    parameter = torch.ones(5, dtype=getattr(torch, dtype), requires_grad=True)
    first, second = adapter([parameter], path), adapter([parameter], path)
    parameter.grad = torch.arange(5).to(parameter.dtype)
    first.step()
    second.load_state_dict(first.state_dict())
    assert torch.equal(second.state[parameter]["lstm"], first.state[parameter]["lstm"])


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_a_pytorch_model_trains_with_a_closure_and_a_scheduler(path, torch, adapter, dtype):
    torch.manual_seed(0)
    nn, dtype = torch.nn, getattr(torch, dtype)
    model = nn.Sequential(nn.Linear(9, 8), nn.Sigmoid(), nn.Linear(8, 3)).to(dtype)
    values = (torch.tensor(PROBLEM.rows.values.tolist()).view(-1, 9) / 128 - 1).to(dtype)
    optimizer = adapter(model.parameters(), path)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=60)

    def closure():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(
            model(values), torch.tensor(PROBLEM.rows.classes.tolist())
        )
        loss.backward()
        return loss

    losses = []
    for _ in range(62):
        losses.append(optimizer.step(closure).item())
        schedule.step()
    assert losses[-1] == losses[-2] < losses[0] / 4
