/* Tile sizes become constants, which lets the compiler unroll a tile into registers. */
#ifndef EXACT_CONSTANTS_H
#define EXACT_CONSTANTS_H

#include "../vector.h"

/* Runs CALL(n), with n the constant that equals `size`. Sizes over `most` generate no code. */
#define WITH_CONSTANT(size, most, CALL)                                                 \
    switch (size) {                                                                     \
        FOUR_CASES(0, most, CALL) FOUR_CASES(4, most, CALL) FOUR_CASES(8, most, CALL)   \
        FOUR_CASES(12, most, CALL)                                                      \
    }
#define FOUR_CASES(n, most, CALL)                               \
    ONE_CASE(n + 1, most, CALL) ONE_CASE(n + 2, most, CALL)     \
    ONE_CASE(n + 3, most, CALL) ONE_CASE(n + 4, most, CALL)
#define ONE_CASE(n, most, CALL)       \
    case n:                           \
        if (n <= most) CALL((n));     \
        break;

/* The first of the fewest, nearly equal pieces that cover `length`. */
INLINE int next_piece(int length, int most) {
    if (length <= most) return length;
    int pieces = (length + most - 1) / most;
    return (length + pieces - 1) / pieces;
}

#endif
