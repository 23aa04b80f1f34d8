from array import array

from typing_extensions import Buffer

def add_scaled(target: Buffer, source: Buffer, factor: float) -> None: ...
def round_to_bfloat16(values: array[float]) -> None: ...
def adam_step(
    parameters: array[float],
    gradients: array[float],
    means: array[float],
    squares: array[float],
    *,
    rate: float,
    mean_decay: float,
    square_decay: float,
    epsilon: float,
) -> None: ...
