"""A learned optimizer for PyTorch, which only this module needs."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any

import torch

from exact_boinc._rule import Floats, Rule, checked_gradient, checked_rate

__all__ = ["LSTMOptimizer"]


class LSTMOptimizer(torch.optim.Optimizer):
    """Trains by the `.optimizer` file at `path`. `lr` multiplies every update.

    The LSTM runs on the CPU in single precision, wherever the parameters are.
    """

    def __init__(
        self,
        params: Iterable[torch.Tensor] | Iterable[dict[str, Any]],
        path: str | PathLike[str],
        *,
        lr: float = 1.0,
    ) -> None:
        super().__init__(params, {"lr": checked_rate(lr)})
        self._rule = Rule(path)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_rule": self._rule}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads the state in full precision, where PyTorch would round it for fp16 and bf16."""
        super().load_state_dict(state_dict)
        for saved, group in zip(state_dict["param_groups"], self.param_groups, strict=True):
            for number, parameter in zip(saved["params"], group["params"], strict=True):
                if (state := state_dict["state"].get(number, {}).get("lstm")) is not None:
                    self.state[parameter]["lstm"] = state.to("cpu", torch.float32, copy=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Moves the parameters, or none of them if a gradient is refused."""
        with torch.enable_grad():
            loss = closure() if closure else None
        moves = [
            (parameter, _gradient_for_kernel(parameter.grad), group["lr"])
            for group in self.param_groups
            for parameter in group["params"]
            if parameter.grad is not None
        ]
        with torch.no_grad():
            for parameter, gradient, rate in moves:
                values = parameter.detach().to("cpu", torch.float32).numpy()
                update = self._rule.update(self._state_of(parameter), values, gradient)
                parameter.add_(torch.from_numpy(update).to(parameter.device), alpha=rate)
        return loss

    def _state_of(self, parameter: torch.Tensor) -> Floats:
        state = self.state[parameter]
        if "lstm" not in state:
            state["lstm"] = torch.from_numpy(self._rule.blank_state(parameter.numel()))
        # Training frameworks move an optimizer's state to the parameters' device.
        state["lstm"] = state["lstm"].to("cpu", torch.float32)
        values: Floats = state["lstm"].numpy()
        return values


def _gradient_for_kernel(gradient: torch.Tensor) -> Floats:
    precise = torch.promote_types(gradient.dtype, torch.float32)
    return checked_gradient(gradient.detach().to_dense().to("cpu", precise).numpy())
