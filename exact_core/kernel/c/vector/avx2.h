#include <immintrin.h>

#include "x86_transpose.h"

#define PATH_TABLE(type) type##_avx2
#define WIDTH 8
#define REGISTERS 16

typedef __m256 vec;
typedef __m256i uvec;

INLINE vec v_load(const float *from) { return _mm256_loadu_ps(from); }
INLINE void v_store(float *to, vec a) { _mm256_storeu_ps(to, a); }
INLINE vec v_set(float value) { return _mm256_set1_ps(value); }
INLINE vec v_add(vec a, vec b) { return _mm256_add_ps(a, b); }
INLINE vec v_sub(vec a, vec b) { return _mm256_sub_ps(a, b); }
INLINE vec v_mul(vec a, vec b) { return _mm256_mul_ps(a, b); }
INLINE vec v_div(vec a, vec b) { return _mm256_div_ps(a, b); }
INLINE vec v_sqrt(vec a) { return _mm256_sqrt_ps(a); }
INLINE vec v_fma(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vec v_if_less(vec a, vec b, vec yes, vec no) {
    vec is_less = _mm256_cmp_ps(a, b, _CMP_LT_OQ); /* With a `no` of zero, this is one AND. */
    return _mm256_or_ps(_mm256_and_ps(is_less, yes), _mm256_andnot_ps(is_less, no));
}

#define OWN_COMPARISONS
INLINE vec v_at_least(vec a, vec limit) { return _mm256_max_ps(limit, a); }
INLINE vec v_if_place(vec places, ptrdiff_t place, vec a) {
    return _mm256_and_ps(_mm256_cmp_ps(places, v_set((float)place), _CMP_EQ_OQ), a);
}

INLINE uvec u_load(const uint32_t *from) { return _mm256_loadu_si256((const uvec *)from); }
INLINE uvec u_set(uint32_t value) { return _mm256_set1_epi32((int)value); }
INLINE uvec u_add(uvec a, uvec b) { return _mm256_add_epi32(a, b); }
INLINE uvec u_mul(uvec a, uvec b) { return _mm256_mullo_epi32(a, b); }
INLINE uvec u_and(uvec a, uvec b) { return _mm256_and_si256(a, b); }
INLINE uvec u_xor(uvec a, uvec b) { return _mm256_xor_si256(a, b); }
INLINE uvec u_left(uvec a, int bits) { return _mm256_slli_epi32(a, bits); }
INLINE uvec u_right(uvec a, int bits) { return _mm256_srli_epi32(a, bits); }

INLINE uvec v_bits(vec a) { return _mm256_castps_si256(a); }
INLINE vec u_as_float(uvec a) { return _mm256_castsi256_ps(a); }
INLINE vec u_to_float(uvec a) { return _mm256_cvtepi32_ps(a); }
