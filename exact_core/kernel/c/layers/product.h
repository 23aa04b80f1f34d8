/* The matrix product behind every convolution and Muon. Each entry is one chain of fused
 * multiply-adds in order of the inner index, so no tile size changes a bit. */
#ifndef EXACT_LAYERS_PRODUCT_H
#define EXACT_LAYERS_PRODUCT_H

#include "arrays.h"

/* out[rows][columns] = left[rows][inner] times right[inner][columns].
 *
 * `left` is read one entry at a time, so swapping its steps transposes it. If it is scattered, two
 * tables of offsets take the place of the steps. `right` is in panels of LANES columns; a plain
 * matrix has a `panel_step` of LANES. Columns are done in whole vectors. */
typedef struct {
    ptrdiff_t rows, inner, columns;
    const float *left;
    ptrdiff_t left_row, left_inner;
    const ptrdiff_t *row_at, *inner_at;
    const float *right;
    ptrdiff_t right_inner, panel_step;
    float *out;
    ptrdiff_t out_row;
    int resumes; /* the chains go on from what `out` holds, and not from zero */
} product;

enum {
    TILE_ROWS = REGISTERS >= 16 ? 6 : 2,
    TILE_VECTORS = REGISTERS >= 32 ? 4 : REGISTERS >= 16 ? 2 : 1,
    TILE_COLUMNS = TILE_VECTORS * WIDTH,
    INNER_CHUNK = 256, /* so much of `right` stays in the first cache while the rows go by */
};

INLINE void multiply_tile(int scattered, int rows, int vectors, const product *p, ptrdiff_t top,
                          const float *right, float *out) {
    wide sums[TILE_ROWS][TILE_VECTORS];
    const float *left = p->left + top * p->left_row, *starts[TILE_ROWS];
    ptrdiff_t out_row = p->out_row, left_inner = p->left_inner, right_inner = p->right_inner;
    UNROLL for (int row = 0; row < rows; row++) {
        if (scattered) starts[row] = opaque(left + p->row_at[top + row]);
        UNROLL for (int v = 0; v < vectors; v++)
            sums[row][v] = p->resumes ? w_load(out + row * out_row + v * WIDTH) : w_set(0);
    }
    const ptrdiff_t *inner_at = p->inner_at;
    for (ptrdiff_t k = 0; k < p->inner; k++, left += left_inner, right += right_inner) {
        wide across[TILE_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++)
            across[v] = w_load(right + v * WIDTH / LANES * p->panel_step + v * WIDTH % LANES);
        UNROLL for (int row = 0; row < rows; row++) {
            wide factor = w_set(scattered ? starts[row][inner_at[k]] : left[row * p->left_row]);
            UNROLL for (int v = 0; v < vectors; v++)
                sums[row][v] = w_fma(factor, across[v], sums[row][v]);
        }
    }
    UNROLL for (int row = 0; row < rows; row++)
        UNROLL for (int v = 0; v < vectors; v++)
            w_store(opaque(out + row * out_row) + v * WIDTH, sums[row][v]);
}

INLINE void multiply_strip(int scattered, int vectors, const product *p, ptrdiff_t column) {
    const float *right = p->right + column / LANES * p->panel_step + column % LANES;
    for (ptrdiff_t row = 0, height; row < p->rows; row += height) {
        /* The last two tiles share their rows evenly, since a low tile waits on its own sums. */
        ptrdiff_t rest = p->rows - row;
        height = rest <= TILE_ROWS ? rest : least(TILE_ROWS, (rest + 1) / 2);
        UNROLL for (int rows = TILE_ROWS; rows > 0; rows--)
            if (rows == height)
                multiply_tile(scattered, rows, vectors, p, row, right,
                              p->out + row * p->out_row + column);
    }
}

INLINE void multiply_chunks(int scattered, const product *whole) {
    product chunk = *whole;
    for (ptrdiff_t done = 0; done < whole->inner; done += INNER_CHUNK, chunk.resumes = 1) {
        chunk.inner = least(INNER_CHUNK, whole->inner - done);
        chunk.left = whole->left + done * whole->left_inner;
        chunk.right = whole->right + done * whole->right_inner;
        if (scattered) chunk.inner_at = whole->inner_at + done;
        for (ptrdiff_t column = 0; column < chunk.columns; column += TILE_COLUMNS) {
            ptrdiff_t needed = least(TILE_VECTORS, pieces(chunk.columns - column, WIDTH));
            UNROLL for (int vectors = TILE_VECTORS; vectors > 0; vectors--)
                if (vectors == needed) multiply_strip(scattered, vectors, &chunk, column);
        }
    }
}

NOINLINE void multiply(const product *p) { multiply_chunks(0, p); }
NOINLINE void multiply_scattered(const product *p) { multiply_chunks(1, p); }

/* Blocks are about equal, since a small last one would read all the filters for little work. */
INLINE ptrdiff_t block_size(const edge_plan *plan, ptrdiff_t cells) {
    ptrdiff_t even = pieces(cells, pieces(cells, plan->block_cells));
    return least(plan->block_cells, pieces(even, TILE_ROWS) * TILE_ROWS);
}

#endif
