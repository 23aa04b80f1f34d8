/* Max and mean pools. A global pool has a window of the whole image, and the identity is the mean
 * of one pixel. */
#ifndef EXACT_LAYERS_POOL_H
#define EXACT_LAYERS_POOL_H

#include <math.h>

#include "padded_buffer.h"

typedef struct {
    ptrdiff_t height, width, row, pitch;
    int takes_max;
    float share; /* of each pixel in a mean */
} pool_window;

INLINE pool_window window_of(const padded_buffer *c) {
    const edge_plan *plan = &c->edge->plan;
    return (pool_window){plan->window_height, plan->window_width, c->row, c->pitch,
                         plan->method == METHOD_MAX,
                         1 / (float)(plan->window_height * plan->window_width)};
}

/* The first largest value in raster order, and its place in that order. */
INLINE vec window_max(pool_window w, const float *corner, vec *winner) {
    vec best = v_load(corner);
    *winner = v_zero();
    for (ptrdiff_t y = 0; y < w.height; y++)
        for (ptrdiff_t x = y == 0; x < w.width; x++) {
            vec value = v_load(corner + y * w.row + x * w.pitch);
            *winner = v_if_less(best, value, v_set((float)(y * w.width + x)), *winner);
            best = v_at_least(best, value);
        }
    return best;
}

INLINE vec window_mean(pool_window w, const float *corner) {
    vec sum = v_load(corner);
    for (ptrdiff_t y = 0; y < w.height; y++)
        for (ptrdiff_t x = y == 0; x < w.width; x++)
            sum = v_add(sum, v_load(corner + y * w.row + x * w.pitch));
    return v_mul(sum, v_set(w.share));
}

INLINE void window_backward(pool_window w, const float *values, float *gradients, vec gradient) {
    vec winner = v_zero(), each = v_mul(gradient, v_set(w.share));
    if (w.takes_max) window_max(w, values, &winner);
    for (ptrdiff_t y = 0; y < w.height; y++)
        for (ptrdiff_t x = 0; x < w.width; x++) {
            if (w.takes_max) each = v_if_place(winner, y * w.width + x, gradient);
            v_contribute(gradients + y * w.row + x * w.pitch, each, 0);
        }
}

INLINE void pool_image(const padded_buffer *c, const workspace own, ptrdiff_t image, int backward) {
    const layer target = *c->edge->target;
    const pool_window w = window_of(c);
    int first = c->edge->plan.first_in;
    for (ptrdiff_t y = 0; y < target.height; y++)
        for (ptrdiff_t x = 0; x < target.width; x++) {
            ptrdiff_t from = window_at(c, y, x), to = pixel_at(&target, image, y, x);
            for (ptrdiff_t stop = to + target.pitch; to < stop; from += WIDTH, to += WIDTH) {
                const float *values = own.padded_values + from;
                vec winner;
                if (backward)
                    window_backward(w, values, own.padded_gradients + from,
                                    v_load(target.gradients + to));
                else if (w.takes_max)
                    v_contribute(target.sums + to, window_max(w, values, &winner), first);
                else
                    v_contribute(target.sums + to, window_mean(w, values), first);
            }
        }
}

INLINE void pool_run(const edge_job *job, ptrdiff_t run, const workspace *own, int backward) {
    const edge_plan *plan = &job->edge->plan;
    const padded_buffer c = padded_buffer_for(job->edge, 0, job->edge->source->maps);
    int reads_values = !backward || plan->method == METHOD_MAX;
    if (reads_values)
        fill_padding(&c, own->padded_values, plan->method == METHOD_MAX ? -INFINITY : 0);
    ptrdiff_t first = run * plan->run_images, stop = least(job->images, first + plan->run_images);
    for (ptrdiff_t image = first; image < stop; image++) {
        if (reads_values) load_image(&c, own->padded_values, image);
        if (backward) clear_gradients(&c, own->padded_gradients);
        pool_image(&c, *own, image, backward);
        if (backward) store_gradients(&c, own->padded_gradients, image);
    }
}

static void pool(const void *job, ptrdiff_t run, const workspace *own) {
    pool_run(job, run, own, 0);
}

static void pool_backward(const void *job, ptrdiff_t run, const workspace *own) {
    pool_run(job, run, own, 1);
}

#endif
