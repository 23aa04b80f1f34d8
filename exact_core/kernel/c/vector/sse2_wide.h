/* Multiply-adds for an x86 CPU without them. Floats are held as doubles, which saves converting
 * them for each term; a product is then exact, and integer steps round the sum to a float. */
#include <emmintrin.h>

#define OWN_WIDE 1

typedef struct {
    __m128d low, high;
} wide;

INLINE wide w_load(const float *from) {
    return (wide){_mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)from))),
                  _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(from + 2))))};
}

INLINE void w_store(float *to, wide a) {
    _mm_storeu_ps(to, _mm_movelh_ps(_mm_cvtpd_ps(a.low), _mm_cvtpd_ps(a.high)));
}

INLINE wide w_set(float value) { return (wide){_mm_set1_pd(value), _mm_set1_pd(value)}; }

#define SPARE_BITS 0x1fffffff /* those of a double that a float lacks */
#define WORDS(high, low) _mm_set_epi32(high, low, high, low)

INLINE __m128i plus_half_a_step(__m128d sum) {
    return _mm_add_epi64(_mm_castpd_si128(sum), WORDS(0, (SPARE_BITS + 1) / 2));
}

INLINE __m128d cut_to_float(__m128i sum) {
    return _mm_castsi128_pd(_mm_and_si128(sum, WORDS(-1, ~SPARE_BITS)));
}

/* Cutting is wrong if the sum lay midway between two floats, which leaves no spare bit set, or
 * outside the normal floats, where the exponent's low ten bits are 127 to 896. Both are rare, and
 * one comparison finds either once its range is moved to the bottom of the signed numbers. */
INLINE __m128i needs_care(__m128i sum) {
    __m128i parts = _mm_and_si128(sum, WORDS(0x3ff << 20, SPARE_BITS));
    parts = _mm_add_epi32(parts, WORDS(INT32_MAX - (127 << 20) + 1, INT32_MIN));
    return _mm_cmplt_epi32(parts, WORDS(INT32_MIN + ((897 - 127) << 20), INT32_MIN + 1));
}

NOINLINE __m128d careful_fma(__m128d a, __m128d b, __m128d c) {
    double x[2], y[2], z[2];
    _mm_storeu_pd(x, a), _mm_storeu_pd(y, b), _mm_storeu_pd(z, c);
    for (int i = 0; i < 2; i++) z[i] = fma_rounded_to_odd((float)x[i], (float)y[i], (float)z[i]);
    return _mm_loadu_pd(z);
}

INLINE wide w_fma(wide a, wide b, wide c) {
    __m128i low = plus_half_a_step(_mm_add_pd(_mm_mul_pd(a.low, b.low), c.low));
    __m128i high = plus_half_a_step(_mm_add_pd(_mm_mul_pd(a.high, b.high), c.high));
    if (RARELY(_mm_movemask_epi8(_mm_or_si128(needs_care(low), needs_care(high))))) {
        return (wide){careful_fma(a.low, b.low, c.low), careful_fma(a.high, b.high, c.high)};
    }
    return (wide){cut_to_float(low), cut_to_float(high)};
}
