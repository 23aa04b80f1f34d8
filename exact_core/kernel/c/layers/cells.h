/* What the two methods of convolution share.
 *
 * A convolution's output is cut into square cells. A block of cells is gathered from the canvas,
 * multiplied by the filters, and delivered to the target, all while it is in the cache. */
#ifndef EXACT_LAYERS_CELLS_H
#define EXACT_LAYERS_CELLS_H

#include "canvas.h"
#include "product.h"

typedef struct {
    ptrdiff_t image, row, column;
} cell;

/* What one task works with. Its blocks have a slot for each cell. */
typedef struct {
    edge edge;
    canvas canvas;
    workspace own;
    const float *packed;
} bench;

typedef struct {
    /* From the canvas to the source block. */
    void (*gather)(const bench *b, ptrdiff_t slot, const float *window);
    /* From the source block to the target block. */
    void (*filter)(const bench *b, ptrdiff_t cells);
    /* From the target block to the target's sums. */
    void (*deliver)(const bench *b, ptrdiff_t slot, cell at);

    /* The same three steps for gradients, from the last to the first. */
    void (*collect)(const bench *b, ptrdiff_t slot, cell at);
    void (*filter_backward)(const bench *b, ptrdiff_t cells);
    void (*scatter)(const bench *b, ptrdiff_t slot, float *window);

    /* Adds the product of the two blocks to the totals, which `report` turns into a partial. */
    void (*correlate)(const bench *b, ptrdiff_t cells, int resumes);
    void (*report)(const bench *b, float *partial);
} method;

/* The target from one of its pixels on: `height` rows and `width` columns are left. */
typedef struct {
    float *sums, *gradients, *winners; /* no winners unless the edge is halved */
    ptrdiff_t height, width, row, pitch;
    int first;
} outlet;

INLINE outlet outlet_at(const edge *edge, ptrdiff_t image, ptrdiff_t y, ptrdiff_t x) {
    const layer *target = edge->target;
    ptrdiff_t at = pixel_at(target, image, y, x);
    return (outlet){
        target->sums + at, target->gradients + at, edge->plan.halved ? edge->winners + at : NULL,
        target->height - y, target->width - x, target->width * target->pitch, target->pitch,
        edge->plan.first_in,
    };
}

/* Halving keeps the first largest of four sums, in raster order. */
INLINE void deliver_largest(outlet o, ptrdiff_t at, const vec four[4]) {
    vec best = four[0], winner = v_zero();
    UNROLL for (int i = 1; i < 4; i++) {
        winner = v_if_less(best, four[i], v_set((float)i), winner);
        best = v_at_least(best, four[i]);
    }
    v_store(o.winners + at, winner);
    v_contribute(o.sums + at, best, o.first);
}

INLINE void collect_largest(outlet o, ptrdiff_t at, vec four[4]) {
    vec gradient = v_load(o.gradients + at), winner = v_load(o.winners + at);
    UNROLL for (int i = 0; i < 4; i++) four[i] = v_if_place(winner, i, gradient);
}

#endif
