/* The matrix product. Each entry is one chain of fused multiply-adds, from zero and in order of
 * the inner index, so no tile size changes a bit. */
#ifndef EXACT_MATRIX_H
#define EXACT_MATRIX_H

#include "../vector.h"

/* The left factor is read one entry at a time, so swapping its strides transposes it. */
typedef struct {
    const float *at;
    ptrdiff_t row_stride, column_stride;
} strided;

enum { TILE_ROWS = REGISTERS >= 32 ? 10 : REGISTERS >= 16 ? 5 : 1, TILE_VECTORS = 2 };

INLINE void multiply_tile(int rows, int vectors, strided left, const float *right, float *out,
                          int inner, ptrdiff_t pitch) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++) sums[row][v] = v_zero();
    for (int k = 0; k < inner; k++, left.at += left.column_stride, right += pitch) {
        vec column[TILE_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) column[v] = v_load(right + v * WIDTH);
        UNROLL for (int row = 0; row < rows; row++) {
            vec factor = v_set(left.at[row * left.row_stride]);
            UNROLL for (int v = 0; v < vectors; v++)
                sums[row][v] = v_fma(factor, column[v], sums[row][v]);
        }
    }
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++) v_store(out + row * pitch + v * WIDTH, sums[row][v]);
}

INLINE void multiply_bands(int band, int rows, strided left, const float *right, float *out,
                           int inner, int columns) {
    for (int start = 0; start < rows; start += band) {
        /* The last band overlaps the one before it, which repeats some work to the same end. */
        ptrdiff_t first = start + band <= rows ? start : rows - band;
        strided part = {left.at + first * left.row_stride, left.row_stride, left.column_stride};
        float *to = out + first * columns;
        int column = 0;
        for (; column + TILE_VECTORS * WIDTH <= columns; column += TILE_VECTORS * WIDTH)
            multiply_tile(band, TILE_VECTORS, part, right + column, to + column, inner, columns);
        if (LANES % (TILE_VECTORS * WIDTH) && column < columns)
            multiply_tile(band, 1, part, right + column, to + column, inner, columns);
    }
}

/* out[rows][columns] = left[rows][inner] times right[inner][columns]; LANES divides `columns`. */
INLINE void multiply(int rows, int inner, int columns, strided left, const float *right,
                     float *out) {
    if (rows >= TILE_ROWS)
        multiply_bands(TILE_ROWS, rows, left, right, out, inner, columns);
    else
        multiply_bands(1, rows, left, right, out, inner, columns);
}

#endif
