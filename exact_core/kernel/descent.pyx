"""Element-wise steps of the hand-made optimizers, in single precision without fusing."""

from libc.math cimport fabsf, sqrtf  # IEEE 754 requires sqrt to be correctly rounded.
from libc.stdint cimport uint32_t
from libc.string cimport memcpy


cdef inline float blend(float mean, float value, float decay) noexcept nogil:
    """Updates a running mean, which ends at zero and not in subnormals, as those can be slow."""
    mean = decay * mean + (<float>1 - decay) * value
    return <float>0 if fabsf(mean) < <float>1e-30 else mean


def add_scaled(float[::1] target, const float[::1] source, float factor):
    if target.shape[0] != source.shape[0]:
        raise ValueError("the arrays differ in length")
    cdef Py_ssize_t index
    with nogil:
        for index in range(target.shape[0]):
            target[index] += factor * source[index]


def round_to_bfloat16(float[::1] values):
    """Rounds to the nearest, and ties to even. What would overflow is cut instead."""
    cdef Py_ssize_t index
    cdef uint32_t bits, rounded
    with nogil:
        for index in range(values.shape[0]):
            memcpy(&bits, &values[index], 4)
            rounded = bits + 0x7FFFU + ((bits >> 16) & 1U)
            bits = (bits if (rounded >> 23) & 0xFFU == 0xFFU else rounded) & 0xFFFF0000U
            memcpy(&values[index], &bits, 4)


def adam_step(
    float[::1] parameters,
    const float[::1] gradients,
    float[::1] means,
    float[::1] squares,
    *,
    float rate,
    float mean_decay,
    float square_decay,
    float epsilon,
):
    """Takes a step of Adam. The caller folds the bias correction into `rate` and `epsilon`."""
    if not parameters.shape[0] == gradients.shape[0] == means.shape[0] == squares.shape[0]:
        raise ValueError("the arrays differ in length")
    cdef Py_ssize_t index
    with nogil:
        for index in range(parameters.shape[0]):
            means[index] = blend(means[index], gradients[index], mean_decay)
            squares[index] = blend(
                squares[index], gradients[index] * gradients[index], square_decay
            )
            parameters[index] -= rate * means[index] / (sqrtf(squares[index]) + epsilon)
