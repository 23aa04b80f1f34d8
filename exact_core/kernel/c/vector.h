/* One vocabulary over each path's vectors: `vec` holds WIDTH floats, `uvec` WIDTH 32-bit words.
 *
 * Every operation works lane by lane and is correctly rounded, so code written over them gives the
 * same bits on every path. WIDTH divides LANES; REGISTERS says how many vectors fit in registers.
 *
 *   v_load v_store v_set        v_add v_sub v_mul v_div v_sqrt
 *   v_fma(a, b, c)              a * b + c, rounded once
 *   v_if_less(a, b, yes, no)    `no` where either side is NaN
 *   w_load w_store w_set w_fma  the same on `wide`, the form that suits long runs of multiply-adds
 *   u_load u_set                u_add u_mul u_and u_xor u_left u_right
 *   v_bits u_as_float           the same bits under the other type
 *   u_to_float                  the value of a word, read as signed
 */
#ifndef EXACT_VECTOR_H
#define EXACT_VECTOR_H

#include <stdint.h>

#include "paths.h"

#ifdef _MSC_VER
#define INLINE static __forceinline
#define NOINLINE static __declspec(noinline)
#define UNROLL
#define RARELY(condition) (condition)
#else
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#if defined(EXACT_KEEP_LOOPS) /* For sanitizers, which take very long over unrolled code. */
#define UNROLL
#elif defined(__clang__)
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#endif

#if defined(EXACT_PATH_AVX512)
#include "vector/avx512.h"
#elif defined(EXACT_PATH_AVX2)
#include "vector/avx2.h"
#elif defined(EXACT_PATH_NEON)
#include "vector/neon.h"
#else
#include "vector/scalar.h"
#endif

#ifndef OWN_WIDE
typedef vec wide;
#define w_load v_load
#define w_store v_store
#define w_set v_set
#define w_fma v_fma
#endif

/* Stops the compiler from loading a value again for each use, which x86 makes look free. */
#if defined(__GNUC__) && (defined(EXACT_PATH_AVX512) || defined(EXACT_PATH_AVX2))
#define KEEP_IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define KEEP_IN_REGISTER(value) (void)0
#endif

/* Hides where a pointer came from, or the compiler would keep dozens of offsets on the stack. */
INLINE float *opaque(const float *at) {
#ifdef __GNUC__
    __asm__("" : "+r"(at));
#endif
    return (float *)at;
}

/* The address may lie outside any array, so it is not worked out as a pointer. */
#ifdef __GNUC__
#define PREFETCH(floats, offset) \
    __builtin_prefetch((const void *)((uintptr_t)(floats) + (offset) * sizeof(float)), 0, 2)
#else
#define PREFETCH(floats, offset) (void)(offset)
#endif

INLINE vec v_zero(void) { return v_set(0.0f); }
INLINE vec v_abs(vec a) { return u_as_float(u_and(v_bits(a), u_set(0x7fffffffu))); }

/* The CPUs' own minimum and maximum disagree about NaN and signed zeros; these keep `a`. */
INLINE vec v_at_most(vec a, vec limit) { return v_if_less(limit, a, limit, a); }
#ifndef OWN_COMPARISONS
INLINE vec v_at_least(vec a, vec limit) { return v_if_less(a, limit, limit, a); }

/* `a` in the lanes where `places`, which are whole numbers, equal `place`; zero in the others. */
INLINE vec v_if_place(vec places, ptrdiff_t place, vec a) {
    return v_if_less(v_abs(v_sub(places, v_set((float)place))), v_set(0.5f), a, v_zero());
}
#endif

#ifndef OWN_TRANSPOSE
INLINE void transpose_square(float *to, ptrdiff_t to_pitch, const float *from,
                             ptrdiff_t from_pitch) {
    for (int column = 0; column < 8; column++)
        for (int i = 0; i < 8; i++) to[column * to_pitch + i] = from[i * from_pitch + column];
}
#endif

/* The one tree that ends every sum over lanes: lane i takes lane i + 8, then + 4, + 2 and + 1. */
INLINE float sum_lanes(const float *lanes) {
    float eight[8], four[4];
    for (int i = 0; i < 8; i++) eight[i] = lanes[i] + lanes[i + 8];
    for (int i = 0; i < 4; i++) four[i] = eight[i] + eight[i + 4];
    return (four[0] + four[2]) + (four[1] + four[3]);
}

#endif
