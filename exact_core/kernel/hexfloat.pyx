"""Single-precision arrays as canonical hexfloats, such as `-0x1.8p+1` and `0x0p+0`.

Every finite float has one spelling, and the reader accepts no other, so equal values mean equal
bytes. Subnormal floats are written normalised, as the doubles that they equal.
"""

from array import array

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    LONGEST = 17  # "-0x1.fffffep-126" and a space
    SHORTEST = 7  # "0x0p+0" and a space

cdef const char *DIGITS = "0123456789abcdef"
# A branch on letter or figure would be mispredicted all the time.
cdef bint[256] IS_DIGIT = [letter in b"0123456789abcdef" for letter in range(256)]


cdef inline char *put(char *out, float value) noexcept nogil:
    cdef double wide = value
    cdef uint64_t bits
    memcpy(&bits, &wide, 8)
    cdef uint32_t fraction = (bits >> 28) & 0xFFFFFF
    cdef int exponent = <int>((bits >> 52) & 0x7FF) - 1023 if value != 0 else 0
    out[0] = c"-"
    out += bits >> 63
    memcpy(out, b"0x1." if value != 0 else b"0x0.", 4)
    out += 4 if fraction else 3
    while fraction:
        out[0] = DIGITS[fraction >> 20]
        fraction = (fraction << 4) & 0xFFFFFF
        out += 1
    memcpy(out, b"p-" if exponent < 0 else b"p+", 2)
    exponent = abs(exponent)
    out += 2
    if exponent >= 100:
        out[0] = DIGITS[exponent // 100]
        out += 1
    if exponent >= 10:
        out[0] = DIGITS[exponent // 10 % 10]
        out += 1
    out[0] = DIGITS[exponent % 10]
    return out + 1


cdef inline const char *take(const char *at, float *value) noexcept nogil:
    """Reads one float and returns its end, or NULL. No test passes the text's closing NUL."""
    cdef uint64_t bits = <uint64_t>(at[0] == c"-") << 63
    cdef uint64_t digit = 0
    cdef int shift = 52, exponent = 0, sign
    cdef double wide
    at += bits >> 63
    if at[0] != c"0" or at[1] != c"x" or not c"0" <= at[2] <= c"1":
        return NULL
    cdef bint is_zero = at[2] == c"0"
    at += 3
    if at[0] == c"." and not is_zero:
        at += 1
        while shift > 28 and IS_DIGIT[<unsigned char>at[0]]:
            digit = (at[0] & 15) + 9 * (at[0] >> 6)
            shift -= 4
            bits |= digit << shift
            at += 1
        if digit == 0:
            return NULL
    if at[0] != c"p" or (at[1] != c"+" and at[1] != c"-") or not c"0" <= at[2] <= c"9":
        return NULL
    sign = -1 if at[1] == c"-" else 1
    at += 2
    if at[0] == c"0":
        if sign < 0:
            return NULL
        at += 1
    else:
        while exponent < 100 and c"0" <= at[0] <= c"9":
            exponent = 10 * exponent + (at[0] - c"0")
            at += 1
        exponent *= sign
        if is_zero or not -149 <= exponent <= 127:
            return NULL
    if not is_zero:
        bits |= <uint64_t>(exponent + 1023) << 52
    memcpy(&wide, &bits, 8)
    value[0] = <float>wide
    return at if value[0] == wide else NULL


def all_finite(const float[::1] values):
    cdef Py_ssize_t index
    for index in range(values.shape[0]):
        if values[index] - values[index] != 0:
            return False
    return True


def encode(const float[::1] values):
    """Returns the values as hexfloats, with one space between them."""
    if not all_finite(values):
        raise ValueError("NaN and infinity are never written")
    cdef bytearray text = bytearray(LONGEST * values.shape[0])
    cdef char *start = text
    cdef char *out = start
    cdef Py_ssize_t index
    for index in range(values.shape[0]):
        out = put(out, values[index])
        out[0] = c" "
        out += 1
    return start[:max(out - start - 1, 0)]


def decode(bytes text not None, Py_ssize_t count):
    """Reads exactly `count` floats, as `encode` wrote them."""
    if not 0 <= count <= (len(text) + 1) // SHORTEST:
        raise ValueError(f"too short for {count} values")
    result = array("f", [0]) * count
    cdef float[::1] values = result
    cdef const char *start = text
    cdef const char *at = start
    cdef Py_ssize_t index
    for index in range(count):
        if index:
            if at[0] != c" ":
                raise ValueError(f"value {index + 1} of {count} is missing")
            at += 1
        at = take(at, &values[index])
        if at == NULL:
            raise ValueError(f"value {index + 1} is not a canonical single-precision hexfloat")
    if at - start != len(text):
        raise ValueError(f"more than {count} values")
    return result
