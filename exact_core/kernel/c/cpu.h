/* What the CPU offers and the operating system has switched on. */
#include <stdint.h>

#include "paths.h"

#ifdef EXACT_X86

#ifdef _MSC_VER
#include <intrin.h>
static void read_cpuid(int leaf, uint32_t out[4]) { __cpuidex((int *)out, leaf, 0); }
static uint32_t saved_register_sets(void) { return (uint32_t)_xgetbv(0); }
#else
#include <cpuid.h>
static void read_cpuid(int leaf, uint32_t out[4]) {
    __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
}
static uint32_t saved_register_sets(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

enum { EAX, EBX, ECX };
enum { LEAF1_FMA = 1 << 12, LEAF1_OSXSAVE = 1 << 27, LEAF1_AVX = 1 << 28 };
enum { LEAF7_AVX2 = 1 << 5, LEAF7_AVX512F = 1 << 16 };
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

static int has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

/* A virtual machine may show an instruction set whose registers its system does not save. */
static int supports(uint32_t leaf7_features, uint32_t register_sets) {
    uint32_t leaf[4];
    read_cpuid(0, leaf);
    if (leaf[EAX] < 7) return 0;
    read_cpuid(1, leaf);
    if (!has_all(leaf[ECX], LEAF1_FMA | LEAF1_OSXSAVE | LEAF1_AVX)) return 0;
    read_cpuid(7, leaf);
    return has_all(leaf[EBX], leaf7_features) && has_all(saved_register_sets(), register_sets);
}

static int can_run(const char *path) {
    if (strcmp(path, "avx2") == 0) return supports(LEAF7_AVX2, SAVES_YMM);
    if (strcmp(path, "avx512") == 0) return supports(LEAF7_AVX2 | LEAF7_AVX512F, SAVES_ZMM);
    return strcmp(path, "scalar") == 0;
}

#else

static int can_run(const char *path) {
#ifdef EXACT_ARM
    if (strcmp(path, "neon") == 0) return 1; /* Every 64-bit ARM has it. */
#endif
    return strcmp(path, "scalar") == 0;
}

#endif
