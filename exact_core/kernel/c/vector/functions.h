/* tanh, the sigmoid, exp and log from the vector vocabulary alone. NaN goes in and comes out. */
#ifndef EXACT_FUNCTIONS_H
#define EXACT_FUNCTIONS_H

#include "../vector.h"

INLINE vec v_clamp(vec x, float limit) {
    return v_at_least(v_at_most(x, v_set(limit)), v_set(-limit));
}

/* tanh(x / k) / k for a power of two k, which the constants absorb exactly. A minimax ratio of
 * polynomials: tanh is within 1e-6 up to 6.5, and stays 4e-6 short of one beyond. */
INLINE vec stretched_tanh(vec x, float k) {
    float k2 = k * k, k4 = k2 * k2, k6 = k4 * k2, k8 = k4 * k4;
    x = v_clamp(x, 6.5f * k);
    vec square = v_mul(x, x);
    vec above = v_add(square, v_set(554.330263f * k2));
    above = v_fma(above, square, v_set(29361.1153f * k4));
    above = v_fma(above, square, v_set(237436.577f * k6));
    vec below = v_fma(v_set(35.3085488f * k2), square, v_set(5066.52967f * k4));
    below = v_fma(below, square, v_set(108504.72f * k6));
    below = v_fma(below, square, v_set(237437.162f * k8));
    return v_div(v_mul(above, x), below);
}

INLINE vec v_tanh(vec x) { return stretched_tanh(x, 1.0f); }
INLINE vec v_sigmoid(vec x) { return v_add(stretched_tanh(x, 2.0f), v_set(0.5f)); }

/* The derivatives, from the functions' values. */
INLINE vec tanh_slope(vec value) { return v_sub(v_set(1.0f), v_mul(value, value)); }
INLINE vec sigmoid_slope(vec value) { return v_mul(value, v_sub(v_set(1.0f), value)); }

/* Arguments beyond +-60 count as +-60, so that no result is denormal or infinite. */
INLINE vec v_exp(vec x) {
    /* Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent. */
    vec rounder = v_set(12582912.0f + 127.0f);
    x = v_clamp(x, 60.0f);
    vec rounded = v_fma(x, v_set(1.44269504f), rounder), twos = v_sub(rounded, rounder);
    vec rest = v_fma(twos, v_set(2.12194440e-4f), v_fma(twos, v_set(-0.693359375f), x));
    vec series = v_fma(v_set(1.0f / 720), rest, v_set(1.0f / 120));
    series = v_fma(series, rest, v_set(1.0f / 24));
    series = v_fma(series, rest, v_set(1.0f / 6));
    series = v_fma(series, rest, v_set(0.5f));
    series = v_fma(series, rest, v_set(1.0f));
    series = v_fma(series, rest, v_set(1.0f));
    return v_mul(series, u_as_float(u_left(v_bits(rounded), 23)));
}

/* For positive normal numbers. */
INLINE vec v_log(vec x) {
    /* Splits x into 2^twos times a fraction between the square roots of 1/2 and of 2. */
    const uint32_t root_half = 0x3f3504f3u, one = 0x3f800000u;
    uvec bits = u_add(v_bits(x), u_set(one - root_half));
    vec twos = v_sub(u_to_float(u_right(bits, 23)), v_set(127.0f));
    vec fraction = u_as_float(u_add(u_and(bits, u_set(0x007fffffu)), u_set(root_half)));
    vec ratio = v_div(v_sub(fraction, v_set(1.0f)), v_add(fraction, v_set(1.0f)));
    vec square = v_mul(ratio, ratio);
    vec series = v_fma(v_set(2.0f / 9), square, v_set(2.0f / 7));
    series = v_fma(series, square, v_set(2.0f / 5));
    series = v_fma(series, square, v_set(2.0f / 3));
    series = v_fma(series, square, v_set(2.0f));
    vec nan_if_not_finite = v_sub(x, x);
    return v_fma(twos, v_set(0.693147181f), v_fma(series, ratio, nan_if_not_finite));
}

#endif
