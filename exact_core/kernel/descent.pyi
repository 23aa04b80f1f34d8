from array import array

def add_scaled(target: array[float], source: array[float], factor: float) -> None: ...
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
