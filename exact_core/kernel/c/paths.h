/* The code paths built for this target, and the choice among their routine tables. */
#ifndef EXACT_PATHS_H
#define EXACT_PATHS_H

#include <stddef.h>
#include <string.h>

/* Part of the arithmetic contract: no result depends on the CPU's own vector width. */
#define LANES 16

#if defined(__x86_64__) || defined(_M_X64)
#define EXACT_X86 1
#define EACH_PATH(DO, arg) DO(scalar, arg) DO(avx2, arg) DO(avx512, arg)
#elif defined(__aarch64__) || defined(_M_ARM64)
#define EXACT_ARM 1
#define EACH_PATH(DO, arg) DO(scalar, arg) DO(neon, arg)
#else
#define EACH_PATH(DO, arg) DO(scalar, arg)
#endif

#define DECLARE_TABLE(path, type) extern const type type##_##path;
#define RETURN_IF_NAMED(path, type) \
    if (strcmp(name, #path) == 0) return &type##_##path;

/* Defines `type_for(name)`, which finds the table that a path defined as `PATH_TABLE(type)`. */
#define DECLARE_PATHS(type)                                  \
    EACH_PATH(DECLARE_TABLE, type)                           \
    static inline const type *type##_for(const char *name) { \
        EACH_PATH(RETURN_IF_NAMED, type)                     \
        return NULL;                                         \
    }

#endif
