/* Between the pixels of one of Winograd's cells and its 36 points, which lie a `point` apart. */
#ifndef EXACT_LAYERS_CELLS_H
#define EXACT_LAYERS_CELLS_H

#include "halving.h"
#include "padded_buffer.h"
#include "transforms.h"

typedef struct {
    ptrdiff_t image, row, column;
} cell;

/* The place (y, x) in a square. A transform reads column by column, and writes row by row. */
#define IN_COLUMN(corner, down, across) (opaque((corner) + x * (across)) + y * (down))
#define IN_ROW(corner, down, across) (opaque((corner) + y * (down)) + x * (across))

INLINE vec v_load_once(const float *from) {
    vec value = v_load(from);
    KEEP_IN_REGISTER(value);
    return value;
}

#define READ_POINT v_load_once(IN_COLUMN(points, SPAN * point, point))
#define WRITE_POINT v_store(IN_ROW(points, SPAN * point, point), value)

NOINLINE void gather_cell(const padded_buffer *c, const float *window, float *points,
                          ptrdiff_t point) {
    ptrdiff_t pitch = c->pitch, row = c->row;
    for (const float *stop = window + pitch; window < stop; window += WIDTH, points += WIDTH)
        TRANSFORM(pixels_to_points, SPAN, SPAN, v_load_once(IN_COLUMN(window, row, pitch)),
                  WRITE_POINT);
}

NOINLINE void scatter_cell(const padded_buffer *c, float *window, const float *points,
                           ptrdiff_t point) {
    ptrdiff_t pitch = c->pitch, row = c->row;
    for (const float *stop = window + pitch; window < stop; window += WIDTH, points += WIDTH)
        TRANSFORM(points_to_pixels, SPAN, SPAN, READ_POINT,
                  v_contribute(IN_ROW(window, row, pitch), value, 0));
}

/* The pixels of the target that a cell gives: `side` each way, less those beyond its edge. */
typedef struct {
    ptrdiff_t first, row, pitch, height, width;
} cell_pixels;

INLINE cell_pixels pixels_of(const layer *target, cell at, ptrdiff_t side) {
    ptrdiff_t y = at.row * side, x = at.column * side;
    return (cell_pixels){pixel_at(target, at.image, y, x), target->width * target->pitch,
                         target->pitch, target->height - y, target->width - x};
}

#define FOR_PIXELS(o)                                                           \
    UNROLL for (int y = 0; y < side; y++) UNROLL for (int x = 0; x < side; x++) \
        if (!RARELY(y >= o.height || x >= o.width))
#define PIXEL(array, o) IN_ROW(array + o.first, o.row, o.pitch)

INLINE void deliver_pixels(int side, const edge *edge, cell at, const float *points,
                           ptrdiff_t point) {
    cell_pixels o = pixels_of(edge->target, at, side);
    float *sums = edge->target->sums, *winners = edge->winners;
    int first = edge->plan.first_in;
    for (const float *stop = points + o.pitch; points < stop; points += WIDTH, o.first += WIDTH) {
        vec out[CELL][CELL], four[4];
        TRANSFORM(points_to_outputs, SPAN, CELL, READ_POINT, out[y][x] = value);
        FOR_PIXELS(o) {
            if (side == CELL) {
                v_contribute(PIXEL(sums, o), out[y][x], first);
            } else {
                UNROLL for (int i = 0; i < 4; i++) four[i] = out[2 * y + i / 2][2 * x + i % 2];
                deliver_largest(4, four, PIXEL(sums, o), PIXEL(winners, o), first);
            }
        }
    }
}

INLINE void collect_pixels(int side, const edge *edge, cell at, float *points, ptrdiff_t point) {
    cell_pixels o = pixels_of(edge->target, at, side);
    const float *gradients = edge->target->gradients, *winners = edge->winners;
    for (const float *stop = points + o.pitch; points < stop; points += WIDTH, o.first += WIDTH) {
        vec out[CELL][CELL], four[4];
        UNROLL for (int i = 0; i < CELL * CELL; i++) out[i / CELL][i % CELL] = v_zero();
        FOR_PIXELS(o) {
            if (side == CELL) {
                out[y][x] = v_load(PIXEL(gradients, o));
            } else {
                collect_largest(4, four, PIXEL(gradients, o), PIXEL(winners, o));
                UNROLL for (int i = 0; i < 4; i++) out[2 * y + i / 2][2 * x + i % 2] = four[i];
            }
        }
        TRANSFORM(outputs_to_points, CELL, SPAN, out[y][x], WRITE_POINT);
    }
}

NOINLINE void deliver_cell(const edge *edge, cell at, const float *points, ptrdiff_t point) {
    if (edge->plan.halved)
        deliver_pixels(CELL / 2, edge, at, points, point);
    else
        deliver_pixels(CELL, edge, at, points, point);
}

NOINLINE void collect_cell(const edge *edge, cell at, float *points, ptrdiff_t point) {
    if (edge->plan.halved)
        collect_pixels(CELL / 2, edge, at, points, point);
    else
        collect_pixels(CELL, edge, at, points, point);
}

#endif
