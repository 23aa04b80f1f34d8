/* The two inner loops of convolution, each over a piece of a row that fits in registers.
 *
 * Both add a pixel's terms in the order of their source columns, so tile sizes change no bit.
 * Their sizes are constants after inlining, which lets the compiler unroll them into registers.
 */
#include "../vector.h"

#if REGISTERS >= 32
enum { GATHER_TILE = 16, GATHER_TAPS = 4, SCATTER_TILE = 16, SCATTER_TAPS = 6 };
#elif REGISTERS >= 16
enum { GATHER_TILE = 12, GATHER_TAPS = 3, SCATTER_TILE = 8, SCATTER_TAPS = 6 };
#else
enum { GATHER_TILE = 2, GATHER_TAPS = 1, SCATTER_TILE = 2, SCATTER_TAPS = 1 };
#endif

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

/* Operands of a tile. Steps are the floats from one row to the next, and may be negative. */
typedef struct {
    float *to;
    const float *from, *taps;
    ptrdiff_t to_step, from_step, tap_step;
    int tap_rows, tap_columns;
} operands;

/* Taps are a filter's weights, shared by all lanes, or the pixels of another map. */
enum { WEIGHT_TAPS = 1, PIXEL_TAPS = LANES };

INLINE void gather_taps(vec *sums, const float *from, ptrdiff_t from_step, const float *taps,
                        const int tap_size, const int rows, const int columns, const int count) {
    vec tap[GATHER_TAPS];
    UNROLL for (int k = 0; k < count; k++) {
        tap[k] = tap_size == PIXEL_TAPS ? v_load(taps + k * LANES) : v_set(taps[k]);
    }
    UNROLL for (int x = 0; x < columns + count - 1; x++) {
        UNROLL for (int row = 0; row < rows; row++) {
            vec pixel = v_load(from + row * from_step + x * LANES);
            KEEP_IN_REGISTER(pixel);
            UNROLL for (int k = 0; k < count; k++) {
                int sum = row * columns + x - k;
                if (k <= x && x - k < columns) sums[sum] = v_fma(tap[k], pixel, sums[sum]);
            }
        }
    }
}

/* to[y][x] += taps[j][k] * from[y + j][x + k], with the tile of `to` in registers. */
INLINE void gather_tile(const operands *op, ptrdiff_t at, ptrdiff_t lane, const int tap_size,
                        const int rows, const int columns) {
    vec sums[GATHER_TILE];
    float *to = op->to + at + lane;
    UNROLL for (int i = 0; i < rows * columns; i++) {
        sums[i] = v_load(to + i / columns * op->to_step + i % columns * LANES);
    }
    for (int j = 0; j < op->tap_rows; j++) {
        const float *from = op->from + j * op->from_step + at + lane;
        const float *taps = op->taps + j * op->tap_step + (tap_size == PIXEL_TAPS ? lane : 0);
        int left = op->tap_columns;
#define GATHER(count) gather_taps(sums, from, op->from_step, taps, tap_size, rows, columns, count)
        for (; left >= GATHER_TAPS; left -= GATHER_TAPS) {
            GATHER(GATHER_TAPS);
            from += GATHER_TAPS * LANES;
            taps += GATHER_TAPS * tap_size;
        }
        if (GATHER_TAPS > 3 && left == 3) GATHER(3);
        if (GATHER_TAPS > 2 && left == 2) GATHER(2);
        if (GATHER_TAPS > 1 && left == 1) GATHER(1);
    }
    UNROLL for (int i = 0; i < rows * columns; i++) {
        v_store(to + i / columns * op->to_step + i % columns * LANES, sums[i]);
    }
}

INLINE void scatter_taps(const operands *op, float *to, const vec *pixels, const float *taps,
                         const int columns, const int count) {
    const ptrdiff_t to_step = op->to_step, tap_step = op->tap_step;
    const int rows = op->tap_rows;
    for (int j = 0; j < rows; j++) {
        vec tap[SCATTER_TAPS];
        UNROLL for (int k = 0; k < count; k++) tap[k] = v_set(taps[j * tap_step + k]);
        UNROLL for (int x = 0; x < columns + count - 1; x++) {
            vec sum = v_load(to + j * to_step + x * LANES);
            UNROLL for (int k = count - 1; k >= 0; k--) {
                if (k <= x && x - k < columns) sum = v_fma(tap[k], pixels[x - k], sum);
            }
            v_store(to + j * to_step + x * LANES, sum);
        }
    }
}

/* to[j][x + k] += taps[j][k] * from[x], with the tile of `from` in registers. */
INLINE void scatter_tile(const operands *op, ptrdiff_t at, const int columns) {
    vec pixels[SCATTER_TILE];
    UNROLL for (int x = 0; x < columns; x++) pixels[x] = v_load(op->from + at + x * LANES);
    /* The last taps come first: for any one pixel of `to`, they meet the first columns. */
    for (int k = op->tap_columns; k > 0;) {
        int count = next_piece(k, SCATTER_TAPS);
        k -= count;
#define SCATTER(n) scatter_taps(op, op->to + at + k * LANES, pixels, op->taps + k, columns, n)
        WITH_CONSTANT(count, SCATTER_TAPS, SCATTER)
    }
}
