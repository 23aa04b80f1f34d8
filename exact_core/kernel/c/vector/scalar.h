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
#include <emmintrin.h>

/* Rounding twice is harmless unless the double lies midway between two floats, which shows in its
 * low bits, or is below the normal floats, whose midpoints lie elsewhere. Both are rare. */
INLINE int needs_care(__m128d first, __m128d second) {
    __m128 left = _mm_castpd_ps(first), right = _mm_castpd_ps(second);
    __m128i low = _mm_castps_si128(_mm_shuffle_ps(left, right, _MM_SHUFFLE(2, 0, 2, 0)));
    __m128i high = _mm_castps_si128(_mm_shuffle_ps(left, right, _MM_SHUFFLE(3, 1, 3, 1)));
    __m128i midway = _mm_cmpeq_epi32(_mm_slli_epi32(low, 3), _mm_set1_epi32(INT32_MIN));
    __m128i size = _mm_and_si128(high, _mm_set1_epi32(INT32_MAX));
    __m128i tiny = _mm_and_si128(_mm_cmpgt_epi32(size, _mm_setzero_si128()),
                                 _mm_cmplt_epi32(size, _mm_set1_epi32((1023 - 126) << 20)));
    return _mm_movemask_epi8(_mm_or_si128(midway, tiny));
}

NOINLINE __m128 careful_fma(__m128 a, __m128 b, __m128 c) {
    float x[WIDTH], y[WIDTH], z[WIDTH];
    _mm_storeu_ps(x, a), _mm_storeu_ps(y, b), _mm_storeu_ps(z, c);
    for (int i = 0; i < WIDTH; i++) z[i] = fma_rounded_to_odd(x[i], y[i], z[i]);
    return _mm_loadu_ps(z);
}

INLINE __m128d low_half(__m128 a) { return _mm_cvtps_pd(a); }
INLINE __m128d high_half(__m128 a) { return _mm_cvtps_pd(_mm_movehl_ps(a, a)); }

INLINE vec v_fma(vec a, vec b, vec c) {
    __m128 x = _mm_loadu_ps(a.lane), y = _mm_loadu_ps(b.lane), z = _mm_loadu_ps(c.lane);
    __m128d first = _mm_add_pd(_mm_mul_pd(low_half(x), low_half(y)), low_half(z));
    __m128d second = _mm_add_pd(_mm_mul_pd(high_half(x), high_half(y)), high_half(z));
    vec out;
    _mm_storeu_ps(out.lane, needs_care(first, second)
                                ? careful_fma(x, y, z)
                                : _mm_movelh_ps(_mm_cvtpd_ps(first), _mm_cvtpd_ps(second)));
    return out;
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
