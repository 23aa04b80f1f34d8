"""exp and log from + - * / alone, since C libraries differ in the last bit."""

from libc.math cimport INFINITY, NAN, frexp, ldexp  # These two only move the exponent.

cdef double LN2_HIGH = 0.6931471803691238
cdef double LN2_LOW = 1.9082149292705877e-10


cpdef double exp(double x) noexcept nogil:
    """e to the x, within a few units in the last place; zero below -700, infinite above 700."""
    if not -700 <= x <= 700:
        return 0 if x < 0 else x * INFINITY
    cdef int twos = <int>(x * 1.4426950408889634 + (0.5 if x > 0 else -0.5))
    cdef double rest = (x - twos * LN2_HIGH) - twos * LN2_LOW
    cdef double series = 1
    cdef int term
    for term in range(13, 0, -1):
        series = 1 + series * (rest / term)
    return ldexp(series, twos)


cpdef double log(double x) noexcept nogil:
    """The natural logarithm, within a few units in the last place."""
    if not 0 < x < INFINITY:
        return -INFINITY if x == 0 else INFINITY if x > 0 else NAN
    cdef int twos, odd
    cdef double fraction = frexp(x, &twos)
    if fraction < 0.7071067811865476:
        fraction *= 2
        twos -= 1
    cdef double ratio = (fraction - 1) / (fraction + 1)
    cdef double series = 0
    for odd in range(23, 0, -2):
        series = series * (ratio * ratio) + 1.0 / odd
    return twos * LN2_HIGH + (2 * ratio * series + twos * LN2_LOW)
