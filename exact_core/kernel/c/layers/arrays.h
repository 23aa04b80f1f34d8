/* Small things that all the routines of layer networks use. */
#ifndef EXACT_LAYERS_ARRAYS_H
#define EXACT_LAYERS_ARRAYS_H

#include "../layers.h"
#include "../vector.h"

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t pieces(ptrdiff_t count, ptrdiff_t size) { return (count + size - 1) / size; }
INLINE ptrdiff_t whole_vectors(ptrdiff_t count) { return pieces(count, WIDTH) * WIDTH; }

INLINE ptrdiff_t tap_count(const edge_plan *plan) {
    return plan->window_height * plan->window_width;
}

/* An odd number of cache lines, so that rows do not compete for the same few places in a cache. */
INLINE ptrdiff_t skewed(ptrdiff_t count) { return (pieces(count, LANES) | 1) * LANES; }

/* a * factor + b, rounded once. */
INLINE vec v_scaled_add(vec a, float factor, vec b) { return v_fma(a, v_set(factor), b); }

/* For arrays without padding, which have `left` floats from here on. Missing lanes are zero. */
INLINE vec v_load_within(const float *from, ptrdiff_t left) {
    if (!RARELY(left < WIDTH)) return v_load(from);
    float lanes[WIDTH] = {0};
    for (ptrdiff_t i = 0; i < left; i++) lanes[i] = from[i];
    return v_load(lanes);
}

INLINE void v_store_within(float *to, ptrdiff_t left, vec a) {
    if (RARELY(left < WIDTH)) {
        float lanes[WIDTH];
        v_store(lanes, a);
        for (ptrdiff_t i = 0; i < left; i++) to[i] = lanes[i];
    } else {
        v_store(to, a);
    }
}

/* Whoever comes first to a sum sets it, and the others add to it. */
INLINE void v_contribute(float *to, vec a, int first) {
    v_store(to, first ? a : v_add(v_load(to), a));
}

/* to[column][row] = from[row][column], in bands that stay in the cache. */
static void transpose(float *to, ptrdiff_t to_pitch, const float *from, ptrdiff_t from_pitch,
                      ptrdiff_t rows, ptrdiff_t columns) {
    ptrdiff_t squared_rows = rows / 8 * 8, squared_columns = columns / 8 * 8;
    for (ptrdiff_t row = 0; row < squared_rows; row += 8) {
        for (ptrdiff_t column = 0; column < squared_columns; column += 8)
            transpose_square(to + column * to_pitch + row, to_pitch,
                             from + row * from_pitch + column, from_pitch);
        for (ptrdiff_t column = squared_columns; column < columns; column++)
            UNROLL for (int i = 0; i < 8; i++)
                to[column * to_pitch + row + i] = from[(row + i) * from_pitch + column];
    }
    for (ptrdiff_t row = squared_rows; row < rows; row++)
        for (ptrdiff_t column = 0; column < columns; column++)
            to[column * to_pitch + row] = from[row * from_pitch + column];
}

#endif
