#include <immintrin.h>

#include "x86_transpose.h"

#define PATH_TABLE(type) type##_avx512
#define WIDTH 16
#define REGISTERS 32

typedef __m512 vec;
typedef __m512i uvec;

INLINE vec v_load(const float *from) { return _mm512_loadu_ps(from); }
INLINE void v_store(float *to, vec a) { _mm512_storeu_ps(to, a); }
INLINE vec v_set(float value) { return _mm512_set1_ps(value); }
INLINE vec v_add(vec a, vec b) { return _mm512_add_ps(a, b); }
INLINE vec v_sub(vec a, vec b) { return _mm512_sub_ps(a, b); }
INLINE vec v_mul(vec a, vec b) { return _mm512_mul_ps(a, b); }
INLINE vec v_div(vec a, vec b) { return _mm512_div_ps(a, b); }
INLINE vec v_sqrt(vec a) { return _mm512_sqrt_ps(a); }
INLINE vec v_fma(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vec v_if_less(vec a, vec b, vec yes, vec no) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

#define OWN_COMPARISONS
INLINE vec v_at_least(vec a, vec limit) { return _mm512_max_ps(limit, a); }
INLINE vec v_if_place(vec places, ptrdiff_t place, vec a) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(places, v_set((float)place), _CMP_EQ_OQ), a);
}

INLINE uvec u_load(const uint32_t *from) { return _mm512_loadu_si512((const uvec *)from); }
INLINE uvec u_set(uint32_t value) { return _mm512_set1_epi32((int)value); }
INLINE uvec u_add(uvec a, uvec b) { return _mm512_add_epi32(a, b); }
INLINE uvec u_mul(uvec a, uvec b) { return _mm512_mullo_epi32(a, b); }
INLINE uvec u_and(uvec a, uvec b) { return _mm512_and_si512(a, b); }
INLINE uvec u_xor(uvec a, uvec b) { return _mm512_xor_si512(a, b); }
INLINE uvec u_left(uvec a, int bits) { return _mm512_slli_epi32(a, bits); }
INLINE uvec u_right(uvec a, int bits) { return _mm512_srli_epi32(a, bits); }

INLINE uvec v_bits(vec a) { return _mm512_castps_si512(a); }
INLINE vec u_as_float(uvec a) { return _mm512_castsi512_ps(a); }
INLINE vec u_to_float(uvec a) { return _mm512_cvtepi32_ps(a); }
