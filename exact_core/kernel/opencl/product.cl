/* Many matrix products in one launch. Each entry is one chain in order of the inner index.
 *
 * A work-group of DOWN x ACROSS items makes one tile, and each item ROWS x COLUMNS entries of it in
 * registers. The factors pass through local memory, DEPTH steps at a time. */

enum { TILE_ROWS = DOWN * ROWS, TILE_COLUMNS = ACROSS * COLUMNS, DEPTH = 16 };

/* Copies a factor's next steps. Neighbouring items read neighbouring floats, either way round. */
#define STAGE(tile, side, factor, first, length, step, inner_step, outside)                      \
    UNROLL for (int turn = 0; turn < side * DEPTH / (DOWN * ACROSS); turn++) {                   \
        int n = turn * DOWN * ACROSS + ITEM_IN_GROUP, is_along = inner_step == 1;                \
        int k = is_along ? n % DEPTH : n / side, i = is_along ? n / DEPTH : n % side;            \
        int is_inside = first + i < length && done + k < p.inner;                                \
        tile[k][i] = is_inside ? factor[(first + i) * step + (done + k) * inner_step] : outside; \
    }

/* Every product has `tiles` work-groups, which a small one does not need all of. */
KERNEL multiply(int tiles, IN(product) products, READ(float) left, READ(float) right,
                OUT(float) out) {
    /* The spare columns keep a tile's rows in different banks. */
    LOCAL float left_tile[DEPTH][TILE_ROWS + 4];
    LOCAL float right_tile[DEPTH][TILE_COLUMNS + 4];
    const product p = products[GROUP / tiles];
    int tile = GROUP % tiles, tiles_across = (p.columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
    int top = tile / tiles_across * TILE_ROWS, first = tile % tiles_across * TILE_COLUMNS;
    int is_needed = top < p.rows && !(p.symmetric && top >= first + TILE_COLUMNS);
    int down = ITEM_IN_GROUP / ACROSS * ROWS, across = ITEM_IN_GROUP % ACROSS * COLUMNS;
    left += p.left, right += p.right;

    float sums[ROWS][COLUMNS] = {{0.0f}};
    for (int done = 0; done < (is_needed ? p.inner : 0); done += DEPTH) {
        /* Steps past the last add -0 * +0, which changes no sum, not even the sign of a zero. */
        STAGE(left_tile, TILE_ROWS, left, top, p.rows, p.left_row, p.left_inner, -0.0f)
        STAGE(right_tile, TILE_COLUMNS, right, first, p.columns, p.right_column, p.right_inner, 0)
        BARRIER;
        for (int k = 0; k < DEPTH; k++)
            UNROLL for (int i = 0; i < ROWS; i++)
                UNROLL for (int j = 0; j < COLUMNS; j++)
                    sums[i][j] = fma(left_tile[k][down + i], right_tile[k][across + j], sums[i][j]);
        BARRIER;
    }

    UNROLL for (int i = 0; i < ROWS; i++)
        UNROLL for (int j = 0; j < COLUMNS; j++) {
            int row = top + down + i, column = first + across + j;
            if (row >= p.rows || column >= p.columns || (p.symmetric && row > column)) continue;
            out[p.out + row * p.columns + column] = sums[i][j];
            if (p.symmetric) out[p.out + column * p.columns + row] = sums[i][j];
        }
}
