"""The losses that take each output by itself."""

from exact_core.kernel.elementary cimport exp, log


cdef inline double squared_error(
    float logit, double target, double *answer, double *gradient
) noexcept nogil:
    """Returns the squared error of an answer in deviations. The gradient is that of Huber's loss.

    A deviation is eight logits, so that the rates which suit a softmax are stable here too.
    """
    answer[0] = logit / 8.0
    cdef double error = answer[0] - target
    gradient[0] = min(max(error, -2.0), 2.0) / 8
    return error * error


cdef inline double binary_cross_entropy(
    float logit, double target, double *answer, double *gradient
) noexcept nogil:
    cdef double size = -logit if logit < 0 else logit
    cdef double odds = exp(-size)
    answer[0] = (odds if logit < 0 else 1) / (1 + odds)
    gradient[0] = answer[0] - target
    return log(1 + odds) + size * (target if logit < 0 else 1 - target)
