/* Edges. Along each axis a map shrinks, y[i] += w[k] x[i + k], or grows, y[i + k] += w[k] x[i].
 *
 * A pixel adds its terms in the raster order of the source pixels. A weight's running sums add
 * theirs in the raster order of the positions i.
 */
#include "plane.h"
#include "tiles.h"

INLINE void gather_row(const operands *op, int width, const int tap_size, const int rows) {
    for (int x = 0, columns; x < width; x += columns) {
        columns = next_piece(width - x, GATHER_TILE / rows);
        for (int lane = 0; lane < LANES; lane += WIDTH) {
#define GATHER_TILE_OF(n) gather_tile(op, x * LANES, lane, tap_size, rows, n)
            WITH_CONSTANT(columns, GATHER_TILE / rows, GATHER_TILE_OF)
        }
    }
}

/* `height` rows that share their taps. Narrow rows go in pairs, to keep enough sums in flight. */
INLINE void gather_rows(operands op, int height, int width, const int tap_size) {
    for (int rows; height > 0; height -= rows) {
        rows = height > 1 && 2 * width <= GATHER_TILE ? 2 : 1;
        if (rows == 2) gather_row(&op, width, tap_size, 2);
        else gather_row(&op, width, tap_size, 1);
        if (height > rows) op.to += rows * op.to_step, op.from += rows * op.from_step;
    }
}

NOINLINE void gather_by_weights(operands op, int height, int width) {
    gather_rows(op, height, width, WEIGHT_TAPS);
}

NOINLINE void gather_by_pixels(operands op, int height, int width) {
    gather_rows(op, height, width, PIXEL_TAPS);
}

NOINLINE void scatter_row(operands op, int width) {
    for (int x = 0, columns; x < width; x += columns) {
        columns = next_piece(width - x, SCATTER_TILE);
        for (int lane = 0; lane < LANES; lane += WIDTH) {
#define SCATTER_TILE_OF(n) scatter_tile(&op, x * LANES + lane, n)
            WITH_CONSTANT(columns, SCATTER_TILE, SCATTER_TILE_OF)
        }
    }
}

static void convolve(plane to, plane from, const float *filter, lookahead *ahead) {
    int filter_height = taps_between(to.height, from.height);
    int filter_width = taps_between(to.width, from.width);
    int taller = to.height > from.height, wider = to.width > from.width;
    operands op = {.to = to.values, .from = from.values, .taps = filter, .to_step = row_step(to),
                   .from_step = row_step(from), .tap_step = filter_width,
                   .tap_rows = filter_height, .tap_columns = filter_width, .ahead = ahead};
    if (!taller && !wider) {
        gather_by_weights(op, to.height, to.width);
    } else if (taller && wider) {
        for (int y = 0; y < from.height; y++, op.to += op.to_step, op.from += op.from_step) {
            scatter_row(op, from.width);
        }
    } else {
        /* Row y of the taller map meets these rows of the other, going up through the filter. */
        op.tap_step = -filter_width;
        for (int y = 0; y < larger(to.height, from.height); y++) {
            int first = larger(0, y - filter_height + 1);
            op.tap_rows = smaller(y + 1, smaller(to.height, from.height)) - first;
            op.taps = filter + (y - first) * filter_width;
            op.to = to.values + (taller ? y : first) * op.to_step;
            op.from = from.values + (taller ? first : y) * op.from_step;
            if (taller) gather_by_weights(op, 1, to.width);
            else scatter_row(op, from.width);
        }
    }
}

/* The narrower map slides over the wider one, as if it were the filter. */
static void add_filter_gradient(float *sums, plane source, plane target_gradient,
                                lookahead *ahead) {
    plane broad = source.width >= target_gradient.width ? source : target_gradient;
    plane narrow = source.width >= target_gradient.width ? target_gradient : source;
    int filter_height = taps_between(broad.height, narrow.height);
    int filter_width = taps_between(broad.width, narrow.width);
    operands op = {.to = sums, .from = broad.values, .taps = narrow.values,
                   .to_step = (ptrdiff_t)filter_width * LANES, .from_step = row_step(broad),
                   .tap_step = row_step(narrow), .tap_rows = smaller(broad.height, narrow.height),
                   .tap_columns = narrow.width, .ahead = ahead};
    if (broad.height >= narrow.height) {
        gather_by_pixels(op, filter_height, filter_width);
        return;
    }
    for (int y = 0; y < filter_height; y++, op.to += op.to_step, op.taps += op.tap_step) {
        gather_by_pixels(op, 1, filter_width);
    }
}
