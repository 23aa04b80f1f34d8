/* The two inner loops of convolution, each over a piece of a row that fits in registers.
 *
 * Both add a pixel's terms in the order of their source columns, so tile sizes change no bit.
 */
#include "constants.h"
#include "lookahead.h"

#if REGISTERS >= 32
enum { GATHER_TILE = 16, GATHER_TAPS = 4, SCATTER_TILE = 16, SCATTER_TAPS = 6 };
#elif REGISTERS >= 16
enum { GATHER_TILE = 12, GATHER_TAPS = 3, SCATTER_TILE = 8, SCATTER_TAPS = 6 };
#else
enum { GATHER_TILE = 4, GATHER_TAPS = 2, SCATTER_TILE = 4, SCATTER_TAPS = 3 };
#endif

/* Operands of a tile. Steps are the floats from one row to the next, and may be negative. */
typedef struct {
    float *to;
    const float *from, *taps;
    ptrdiff_t to_step, from_step, tap_step;
    int tap_rows, tap_columns;
    lookahead *ahead;
} operands;

/* Taps are a filter's weights, shared by all lanes, or the pixels of another map. */
enum { WEIGHT_TAPS = 1, PIXEL_TAPS = LANES };

INLINE void gather_taps(wide *sums, const float *from, ptrdiff_t from_step, const float *taps,
                        const int tap_size, const int rows, const int columns, const int count) {
    wide tap[GATHER_TAPS];
    UNROLL for (int k = 0; k < count; k++) {
        tap[k] = tap_size == PIXEL_TAPS ? w_load(taps + k * LANES) : w_set(taps[k]);
    }
    UNROLL for (int x = 0; x < columns + count - 1; x++) {
        UNROLL for (int row = 0; row < rows; row++) {
            wide pixel = w_load(from + row * from_step + x * LANES);
            KEEP_IN_REGISTER(pixel);
            UNROLL for (int k = 0; k < count; k++) {
                int sum = row * columns + x - k;
                if (k <= x && x - k < columns) sums[sum] = w_fma(tap[k], pixel, sums[sum]);
            }
        }
    }
}

/* to[y][x] += taps[j][k] * from[y + j][x + k], with the tile of `to` in registers. */
INLINE void gather_tile(const operands *op, ptrdiff_t at, ptrdiff_t lane, const int tap_size,
                        const int rows, const int columns) {
    wide sums[GATHER_TILE];
    float *to = op->to + at + lane;
    lookahead ahead = borrow(op->ahead);
    UNROLL for (int i = 0; i < rows * columns; i++) {
        sums[i] = w_load(to + i / columns * op->to_step + i % columns * LANES);
    }
    for (int j = 0; j < op->tap_rows; j++) {
        const float *from = op->from + j * op->from_step + at + lane;
        const float *taps = op->taps + j * op->tap_step + (tap_size == PIXEL_TAPS ? lane : 0);
        int left = op->tap_columns;
#define GATHER(count) gather_taps(sums, from, op->from_step, taps, tap_size, rows, columns, count)
        for (; left >= GATHER_TAPS; left -= GATHER_TAPS) {
            GATHER(GATHER_TAPS);
            fetch_line(&ahead);
            from += GATHER_TAPS * LANES;
            taps += GATHER_TAPS * tap_size;
        }
        if (GATHER_TAPS > 3 && left == 3) GATHER(3);
        if (GATHER_TAPS > 2 && left == 2) GATHER(2);
        if (GATHER_TAPS > 1 && left == 1) GATHER(1);
    }
    UNROLL for (int i = 0; i < rows * columns; i++) {
        w_store(to + i / columns * op->to_step + i % columns * LANES, sums[i]);
    }
    op->ahead->next = ahead.next;
}

INLINE void scatter_taps(const operands *op, float *to, const wide *pixels, const float *taps,
                         const int columns, const int count) {
    const ptrdiff_t to_step = op->to_step, tap_step = op->tap_step;
    const int rows = op->tap_rows;
    lookahead ahead = borrow(op->ahead);
    for (int j = 0; j < rows; j++) {
        fetch_line(&ahead);
        wide tap[SCATTER_TAPS];
        UNROLL for (int k = 0; k < count; k++) tap[k] = w_set(taps[j * tap_step + k]);
        UNROLL for (int x = 0; x < columns + count - 1; x++) {
            wide sum = w_load(to + j * to_step + x * LANES);
            UNROLL for (int k = count - 1; k >= 0; k--) {
                if (k <= x && x - k < columns) sum = w_fma(tap[k], pixels[x - k], sum);
            }
            w_store(to + j * to_step + x * LANES, sum);
        }
    }
    op->ahead->next = ahead.next;
}

/* to[j][x + k] += taps[j][k] * from[x], with the tile of `from` in registers. */
INLINE void scatter_tile(const operands *op, ptrdiff_t at, const int columns) {
    wide pixels[SCATTER_TILE];
    UNROLL for (int x = 0; x < columns; x++) pixels[x] = w_load(op->from + at + x * LANES);
    /* The last taps come first: for any one pixel of `to`, they meet the first columns. */
    for (int k = op->tap_columns; k > 0;) {
        int count = next_piece(k, SCATTER_TAPS);
        k -= count;
#define SCATTER(n) scatter_taps(op, op->to + at + k * LANES, pixels, op->taps + k, columns, n)
        WITH_CONSTANT(count, SCATTER_TAPS, SCATTER)
    }
}
