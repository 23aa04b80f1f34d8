#include <arm_neon.h>

#define PATH_TABLE(type) type##_neon
#define WIDTH 4
#define REGISTERS 32

typedef float32x4_t vec;
typedef uint32x4_t uvec;

INLINE vec v_load(const float *from) { return vld1q_f32(from); }
INLINE void v_store(float *to, vec a) { vst1q_f32(to, a); }
INLINE vec v_set(float value) { return vdupq_n_f32(value); }
INLINE vec v_add(vec a, vec b) { return vaddq_f32(a, b); }
INLINE vec v_sub(vec a, vec b) { return vsubq_f32(a, b); }
INLINE vec v_mul(vec a, vec b) { return vmulq_f32(a, b); }
INLINE vec v_div(vec a, vec b) { return vdivq_f32(a, b); }
INLINE vec v_sqrt(vec a) { return vsqrtq_f32(a); }
INLINE vec v_fma(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
INLINE vec v_if_less(vec a, vec b, vec yes, vec no) { return vbslq_f32(vcltq_f32(a, b), yes, no); }

INLINE uvec u_load(const uint32_t *from) { return vld1q_u32(from); }
INLINE uvec u_set(uint32_t value) { return vdupq_n_u32(value); }
INLINE uvec u_add(uvec a, uvec b) { return vaddq_u32(a, b); }
INLINE uvec u_mul(uvec a, uvec b) { return vmulq_u32(a, b); }
INLINE uvec u_and(uvec a, uvec b) { return vandq_u32(a, b); }
INLINE uvec u_xor(uvec a, uvec b) { return veorq_u32(a, b); }
INLINE uvec u_left(uvec a, int bits) { return vshlq_u32(a, vdupq_n_s32(bits)); }
INLINE uvec u_right(uvec a, int bits) { return vshlq_u32(a, vdupq_n_s32(-bits)); }

INLINE uvec v_bits(vec a) { return vreinterpretq_u32_f32(a); }
INLINE vec u_as_float(uvec a) { return vreinterpretq_f32_u32(a); }
INLINE vec u_to_float(uvec a) { return vcvtq_f32_s32(vreinterpretq_s32_u32(a)); }
