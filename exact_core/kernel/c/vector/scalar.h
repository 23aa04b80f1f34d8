/* The portable path: plain C, four lanes at a time so that a compiler can vectorise it. */
#include <float.h>
#include <math.h>

#if defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD > 0 && FLT_EVAL_METHOD < 16
#error "Excess precision would change the results; on 32-bit x86 use -msse2 -mfpmath=sse."
#endif

#define PATH_TABLE(type) type##_scalar
#define WIDTH 4
#define REGISTERS 4

typedef struct { float lane[WIDTH]; } vec;
typedef struct { uint32_t lane[WIDTH]; } uvec;

#define LANEWISE(type, expression)                               \
    type out;                                                    \
    for (int i = 0; i < WIDTH; i++) out.lane[i] = (expression); \
    return out

INLINE vec v_load(const float *from) { LANEWISE(vec, from[i]); }
INLINE void v_store(float *to, vec a) { memcpy(to, a.lane, sizeof a); }
INLINE vec v_set(float value) { LANEWISE(vec, value); }
INLINE vec v_add(vec a, vec b) { LANEWISE(vec, a.lane[i] + b.lane[i]); }
INLINE vec v_sub(vec a, vec b) { LANEWISE(vec, a.lane[i] - b.lane[i]); }
INLINE vec v_mul(vec a, vec b) { LANEWISE(vec, a.lane[i] * b.lane[i]); }
INLINE vec v_div(vec a, vec b) { LANEWISE(vec, a.lane[i] / b.lane[i]); }
INLINE vec v_sqrt(vec a) { LANEWISE(vec, sqrtf(a.lane[i])); }
INLINE vec v_if_less(vec a, vec b, vec yes, vec no) {
    LANEWISE(vec, a.lane[i] < b.lane[i] ? yes.lane[i] : no.lane[i]);
}

/* The product of two floats is exact as a double, but the sum is then rounded twice. Making an
 * inexact sum odd keeps the first rounding from deciding a tie in the second. */
static float fma_rounded_to_odd(float a, float b, float c) {
    double product = (double)a * b, sum = product + c;
    double from_c = sum - product, error = (product - (sum - from_c)) + (c - from_c);
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    if ((error < 0 || error > 0) && !(bits & 1)) bits += (error > 0) == (sum > 0) ? 1 : -1;
    memcpy(&sum, &bits, sizeof sum);
    return (float)sum;
}

#ifdef EXACT_X86
#include "sse2_wide.h"

INLINE vec v_fma(vec a, vec b, vec c) {
    w_store(c.lane, w_fma(w_load(a.lane), w_load(b.lane), w_load(c.lane)));
    return c;
}
#else
INLINE vec v_fma(vec a, vec b, vec c) {
    LANEWISE(vec, fma_rounded_to_odd(a.lane[i], b.lane[i], c.lane[i]));
}
#endif

INLINE uvec u_load(const uint32_t *from) { LANEWISE(uvec, from[i]); }
INLINE uvec u_set(uint32_t value) { LANEWISE(uvec, value); }
INLINE uvec u_add(uvec a, uvec b) { LANEWISE(uvec, a.lane[i] + b.lane[i]); }
INLINE uvec u_mul(uvec a, uvec b) { LANEWISE(uvec, a.lane[i] * b.lane[i]); }
INLINE uvec u_and(uvec a, uvec b) { LANEWISE(uvec, a.lane[i] & b.lane[i]); }
INLINE uvec u_xor(uvec a, uvec b) { LANEWISE(uvec, a.lane[i] ^ b.lane[i]); }
INLINE uvec u_left(uvec a, int bits) { LANEWISE(uvec, a.lane[i] << bits); }
INLINE uvec u_right(uvec a, int bits) { LANEWISE(uvec, a.lane[i] >> bits); }

INLINE uvec v_bits(vec a) {
    uvec out;
    memcpy(&out, &a, sizeof out);
    return out;
}
INLINE vec u_as_float(uvec a) {
    vec out;
    memcpy(&out, &a, sizeof out);
    return out;
}
INLINE vec u_to_float(uvec a) { LANEWISE(vec, (float)(int32_t)a.lane[i]); }
