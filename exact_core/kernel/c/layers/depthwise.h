/* A depthwise convolution, in which each map has one filter and meets no other map. */
#ifndef EXACT_LAYERS_DEPTHWISE_H
#define EXACT_LAYERS_DEPTHWISE_H

#include "padded_buffer.h"

/* One vector of maps: its packed filters, a tap every LANES floats, and a tap's place. */
typedef struct {
    const float *filters;
    ptrdiff_t height, width, down, across;
} map_filters;

INLINE map_filters filters_of(const edge_job *job, const padded_buffer *c, ptrdiff_t map) {
    const edge_plan *plan = &job->edge->plan;
    return (map_filters){
        job->packed + map / LANES * tap_count(plan) * LANES + map % LANES,
        plan->window_height, plan->window_width, tap_at(c, 1, 0), tap_at(c, 0, 1),
    };
}

/* A sum waits on itself, so several neighbouring pixels are made together. */
enum { DEPTHWISE_PIXELS = REGISTERS >= 16 ? 8 : 2 };

INLINE void depthwise_pixels(int pixels, map_filters f, const float *corner, ptrdiff_t step,
                             float *to, ptrdiff_t pitch, int first) {
    vec sums[DEPTHWISE_PIXELS];
    UNROLL for (int i = 0; i < pixels; i++) sums[i] = v_zero();
    for (ptrdiff_t y = 0; y < f.height; y++)
        for (ptrdiff_t x = 0; x < f.width; x++, f.filters += LANES) {
            const float *tap = corner + y * f.down + x * f.across;
            UNROLL for (int i = 0; i < pixels; i++)
                sums[i] = v_fma(v_load(tap + i * step), v_load(f.filters), sums[i]);
        }
    UNROLL for (int i = 0; i < pixels; i++) v_contribute(to + i * pitch, sums[i], first);
}

static void depthwise(const void *shared, ptrdiff_t run, const workspace *own) {
    const edge_job *job = shared;
    const edge_plan plan = job->edge->plan;
    const layer target = *job->edge->target;
    const padded_buffer c = padded_buffer_for(job->edge, 0, target.maps);
    ptrdiff_t first = run * plan.run_images, stop = least(job->images, first + plan.run_images);
    ptrdiff_t step = window_at(&c, 0, 1);
    fill_padding(&c, own->padded_values, 0);
    for (ptrdiff_t image = first; image < stop; image++) {
        load_image(&c, own->padded_values, image);
        for (ptrdiff_t map = 0; map < target.pitch; map += WIDTH) {
            const map_filters f = filters_of(job, &c, map);
            for (ptrdiff_t y = 0; y < target.height; y++)
                for (ptrdiff_t x = 0, count; x < target.width; x += count) {
                    const float *corner = own->padded_values + window_at(&c, y, x) + map;
                    float *to = target.sums + pixel_at(&target, image, y, x) + map;
                    for (count = DEPTHWISE_PIXELS; count > target.width - x;) count /= 2;
                    UNROLL for (int pixels = DEPTHWISE_PIXELS; pixels > 0; pixels /= 2)
                        if (pixels == count)
                            depthwise_pixels(pixels, f, corner, step, to, c.pitch, plan.first_in);
                }
        }
    }
}

/* A weight's chain waits on itself too, so it goes through an image beside those of other taps. */
enum { DEPTHWISE_TAPS = 9 };

INLINE void correlate_taps(const padded_buffer *c, const float *values, const float *from,
                           ptrdiff_t first_tap, float *totals) {
    const edge_plan *plan = &c->edge->plan;
    ptrdiff_t pitch = c->pitch, step = window_at(c, 0, 1), offsets[DEPTHWISE_TAPS];
    int taps = (int)least(DEPTHWISE_TAPS, tap_count(plan) - first_tap), width = plan->window_width;
    vec sums[DEPTHWISE_TAPS];
    UNROLL for (int i = 0; i < DEPTHWISE_TAPS; i++) {
        int tap = (int)first_tap + (i < taps ? i : 0);
        offsets[i] = tap_at(c, tap / width, tap % width), sums[i] = v_load(totals + tap * pitch);
    }
    for (ptrdiff_t y = 0; y < plan->cell_rows; y++) {
        const float *corner = values + window_at(c, y, 0);
        for (ptrdiff_t x = plan->cell_columns; x > 0; x--, corner += step, from += pitch)
            UNROLL for (int i = 0; i < DEPTHWISE_TAPS; i++)
                sums[i] = v_fma(v_load(corner + offsets[i]), v_load(from), sums[i]);
    }
    UNROLL for (int i = 0; i < DEPTHWISE_TAPS; i++)
        if (i < taps) v_store(totals + (first_tap + i) * pitch, sums[i]);
}

/* A value meets the taps in raster order if the rows of outputs go from the last to the first. */
INLINE void share_taps(const padded_buffer *c, map_filters f, const float *from, float *gradients) {
    ptrdiff_t pitch = c->pitch, step = window_at(c, 0, 1), columns = c->edge->plan.cell_columns;
    for (ptrdiff_t row = c->edge->plan.cell_rows - 1; row >= 0; row--)
        for (ptrdiff_t y = 0; y < f.height; y++)
            for (ptrdiff_t x = 0; x < f.width; x++) {
                vec weight = v_load(f.filters + (y * f.width + x) * LANES);
                float *to = gradients + window_at(c, row, 0) + y * f.down + x * f.across;
                const float *output = from + row * columns * pitch;
                for (ptrdiff_t left = columns; left > 0; left--, to += step, output += pitch)
                    v_store(to, v_fma(v_load(output), weight, v_load(to)));
            }
}

/* Both gradients, for one part of the batch. Its partial is [tap][map]. */
static void depthwise_backward(const void *shared, ptrdiff_t part, const workspace *own) {
    const edge_job *job = shared;
    const edge_plan plan = job->edge->plan;
    const layer target = *job->edge->target;
    const padded_buffer c = padded_buffer_for(job->edge, 0, target.maps);
    float *gradients = job->edge->source->images ? NULL : own->padded_gradients;
    ptrdiff_t first = part * plan.part_images, stop = least(job->images, first + plan.part_images);
    ptrdiff_t size = tap_count(&plan) * target.pitch;
    float *partial = memset(job->partials + part * size, 0, size * sizeof(float));
    fill_padding(&c, own->padded_values, 0);
    for (ptrdiff_t image = first; image < stop; image++) {
        load_image(&c, own->padded_values, image);
        if (gradients) clear_gradients(&c, gradients);
        for (ptrdiff_t map = 0; map < target.pitch; map += WIDTH) {
            const float *from = target.gradients + pixel_at(&target, image, 0, 0) + map;
            for (ptrdiff_t tap = 0; tap < tap_count(&plan); tap += DEPTHWISE_TAPS)
                correlate_taps(&c, own->padded_values + map, from, tap, partial + map);
            if (gradients) share_taps(&c, filters_of(job, &c, map), from, gradients + map);
        }
        if (gradients) store_gradients(&c, gradients, image);
    }
}

#endif
