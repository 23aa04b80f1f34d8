/* Between the parameters' layout, [out][in][tap], and the one that the matrix products use. */
#ifndef EXACT_LAYERS_FILTERS_H
#define EXACT_LAYERS_FILTERS_H

#include "winograd.h"

/* One of an edge's two sets of maps, and the floats between two of its filters. */
typedef struct {
    ptrdiff_t maps, step;
} axis;

INLINE axis ins_of(const edge *edge) {
    ptrdiff_t maps = edge->plan.method == METHOD_DEPTHWISE ? 1 : edge->source->maps;
    return (axis){maps, tap_count(&edge->plan)};
}
INLINE axis outs_of(const edge *edge) {
    return (axis){edge->target->maps, ins_of(edge).maps * tap_count(&edge->plan)};
}

/* Fills one panel, [tap or point][inner map][LANES maps across]. */
static void pack_panel(const edge_job *job, ptrdiff_t panel, axis across, axis inner) {
    const edge_plan *plan = &job->edge->plan;
    const float *filters = job->edge->filters + panel * LANES * across.step;
    ptrdiff_t lanes = least(LANES, across.maps - panel * LANES), taps = tap_count(plan);
    if (plan->method != METHOD_WINOGRAD) {
        float *packed = job->packed + panel * taps * inner.maps * LANES;
        if (lanes < LANES) memset(packed, 0, taps * inner.maps * LANES * sizeof(float));
        if (inner.step == 1) /* Filters of one tap are a plain matrix. */
            transpose(packed, LANES, filters, across.step, lanes, inner.maps);
        else
            for (ptrdiff_t k = 0; k < inner.maps; k++)
                transpose(packed + k * LANES, inner.maps * LANES, filters + k * inner.step,
                          across.step, lanes, taps);
        return;
    }
    enum { CHUNK = 16 };
    ptrdiff_t point = packed_point(inner.maps);
    float *points = job->packed + panel * POINTS * point;
    float turned[CHUNK * TAPS * TAPS * LANES] = {0};
    for (ptrdiff_t first = 0; first < inner.maps; first += CHUNK) {
        /* A vector read straight after its lanes were written one by one would stall. */
        ptrdiff_t count = least(CHUNK, inner.maps - first);
        ptrdiff_t joined = inner.step == taps ? count : 1;
        for (ptrdiff_t k = 0; k < count; k += joined)
            transpose(turned + k * taps * LANES, LANES, filters + (first + k) * inner.step,
                      across.step, lanes, joined * taps);
        for (ptrdiff_t k = 0; k < count; k++)
            for (int lane = 0; lane < LANES; lane += WIDTH, points += WIDTH)
                TRANSFORM(taps_to_points, TAPS, SPAN,
                          v_load(turned + ((k * TAPS + y) * TAPS + x) * LANES + lane), WRITE_POINT);
    }
}

static void pack_forward(const void *shared, ptrdiff_t panel, const workspace *own) {
    const edge_job *job = shared;
    pack_panel(job, panel, outs_of(job->edge), ins_of(job->edge));
}

static void pack_backward(const void *shared, ptrdiff_t panel, const workspace *own) {
    const edge_job *job = shared;
    pack_panel(job, panel, ins_of(job->edge), outs_of(job->edge));
}

/* Adds up the parts of the batch in order, and puts the sums where the parameters are. */
static void join_parts(const void *shared, ptrdiff_t index, const workspace *own) {
    const edge_job *job = shared;
    const axis ins = ins_of(job->edge), outs = outs_of(job->edge);
    ptrdiff_t pitch = job->edge->target->pitch, taps = ins.step, part_step = outs.step * pitch;
    ptrdiff_t parts = pieces(job->images, job->edge->plan.part_images);
    ptrdiff_t first = index * JOINED_MAPS, count = least(JOINED_MAPS, ins.maps - first);
    for (ptrdiff_t tap = 0; tap < taps; tap++)
        for (ptrdiff_t in = 0; in < count; in++) {
            const float *partial = job->partials + (tap * ins.maps + first + in) * pitch;
            float *joined = own->totals + (in * taps + tap) * pitch;
            for (ptrdiff_t out = 0; out < pitch; out += WIDTH) {
                vec sum = v_load(partial + out);
                for (ptrdiff_t part = 1; part < parts; part++)
                    sum = v_add(sum, v_load(partial + part * part_step + out));
                v_store(joined + out, sum);
            }
        }
    transpose(job->edge->filter_gradients + first * taps, outs.step, own->totals, pitch,
              count * taps, outs.maps);
}

#endif
