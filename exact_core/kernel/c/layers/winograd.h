/* 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016). A cell of 4x4 positions
 * becomes 36 points, each with its own matrix product: a quarter of the direct multiply-adds.
 *
 * A block of cells is gathered, multiplied and delivered while it is in the cache. The backward
 * pass is the forward pass transposed, so one transform of the target's gradient serves both the
 * filters' gradient and the source's. */
#ifndef EXACT_LAYERS_WINOGRAD_H
#define EXACT_LAYERS_WINOGRAD_H

#include "cells.h"
#include "product.h"

/* The floats between two points' filters in a panel; see `skewed`. */
INLINE ptrdiff_t packed_point(ptrdiff_t inner) { return (inner | 1) * LANES; }

INLINE int starts_image(cell at) { return at.row == 0 && at.column == 0; }

INLINE void advance(const edge_plan *plan, cell *at) {
    if (++at->column < plan->cell_columns) return;
    at->column = 0;
    if (++at->row < plan->cell_rows) return;
    at->row = 0;
    at->image++;
}

static void gather_block(const padded_buffer *c, const workspace *own, cell at, ptrdiff_t cells) {
    const edge_plan *plan = &c->edge->plan;
    for (ptrdiff_t slot = 0; slot < cells; slot++, advance(plan, &at)) {
        if (starts_image(at)) load_image(c, own->padded_values, at.image);
        gather_cell(c, own->padded_values + window_at(c, at.row * CELL, at.column * CELL),
                    own->source_block + slot * plan->source_row, plan->source_point);
    }
}

static void scatter_block(const padded_buffer *c, const workspace *own, cell at, ptrdiff_t cells) {
    const edge_plan *plan = &c->edge->plan;
    float *gradients = own->padded_gradients;
    for (ptrdiff_t slot = 0; slot < cells; slot++) {
        if (starts_image(at)) clear_gradients(c, gradients);
        scatter_cell(c, gradients + window_at(c, at.row * CELL, at.column * CELL),
                     own->source_block + slot * plan->source_row, plan->source_point);
        advance(plan, &at);
        if (starts_image(at)) store_gradients(c, gradients, at.image - 1);
    }
}

/* Does `p` and the 35 products like it, whose factors lie the given steps further on. */
static void multiply_points(product p, ptrdiff_t left, ptrdiff_t right, ptrdiff_t out) {
    for (int point = 0; point < POINTS; point++) {
        if (point) p.left += left, p.right += right, p.out += out;
        multiply(&p);
    }
}

static void winograd(const void *shared, ptrdiff_t run, const workspace *own) {
    const edge_job *job = shared;
    const edge_plan *plan = &job->edge->plan;
    const padded_buffer c = padded_buffer_for(job->edge, 0, job->edge->source->maps);
    cell at = {run * plan->run_images, 0, 0};
    ptrdiff_t images = least(plan->run_images, job->images - at.image);
    ptrdiff_t total = images * plan->cell_rows * plan->cell_columns;
    ptrdiff_t block = block_size(plan, total), point = packed_point(c.maps);
    fill_padding(&c, own->padded_values, 0);
    for (ptrdiff_t done = 0; done < total; done += block) {
        const product filtering = {
            .rows = least(block, total - done), .inner = c.maps, .columns = job->edge->target->maps,
            .left = own->source_block, .left_row = plan->source_row, .left_inner = 1,
            .right = job->packed, .right_inner = LANES, .panel_step = POINTS * point,
            .out = own->target_block, .out_row = plan->target_row,
        };
        gather_block(&c, own, at, filtering.rows);
        multiply_points(filtering, plan->source_point, point, plan->target_point);
        for (ptrdiff_t slot = 0; slot < filtering.rows; slot++, advance(plan, &at))
            deliver_cell(job->edge, at, own->target_block + slot * plan->target_row,
                         plan->target_point);
    }
}

/* Turns a slice's totals at the points into its partial sum of the filters' gradient. */
NOINLINE void report_taps(const slice *of, const float *points, ptrdiff_t point) {
    const edge *edge = of->padded.edge;
    ptrdiff_t tap = edge->source->maps * edge->target->pitch;
    const float *stop = points + of->padded.maps * edge->target->pitch;
    for (float *partial = of->partial; points < stop; points += WIDTH, partial += WIDTH)
        TRANSFORM(points_to_taps, SPAN, TAPS, READ_POINT,
                  v_store(IN_ROW(partial, TAPS * tap, tap), value));
}

/* Both gradients, for one part of the batch and one slice of the source's maps. */
static void winograd_backward(const void *shared, ptrdiff_t index, const workspace *own) {
    const edge_job *job = shared;
    const edge_plan *plan = &job->edge->plan;
    const layer *target = job->edge->target;
    const slice of = slice_for(job, index);
    ptrdiff_t maps = of.padded.maps, point = packed_point(target->maps);
    ptrdiff_t total = (of.stop - of.first) * plan->cell_rows * plan->cell_columns;
    ptrdiff_t block = block_size(plan, total), totals_point = skewed(maps * target->pitch);
    cell at = {of.first, 0, 0};
    fill_padding(&of.padded, own->padded_values, 0);
    for (ptrdiff_t done = 0; done < total; done += block) {
        ptrdiff_t cells = least(block, total - done);
        const cell first = at;
        gather_block(&of.padded, own, first, cells);
        for (ptrdiff_t slot = 0; slot < cells; slot++, advance(plan, &at))
            collect_cell(job->edge, at, own->target_block + slot * plan->target_row,
                         plan->target_point);
        const product correlating = {
            .rows = maps, .inner = cells, .columns = target->maps,
            .left = own->source_block, .left_row = 1, .left_inner = plan->source_row,
            .right = own->target_block, .right_inner = plan->target_row, .panel_step = LANES,
            .out = own->totals, .out_row = target->pitch, .resumes = done > 0,
        };
        multiply_points(correlating, plan->source_point, plan->target_point, totals_point);
        if (job->edge->source->images) continue;
        const product sharing = {
            .rows = cells, .inner = target->maps, .columns = maps,
            .left = own->target_block, .left_row = plan->target_row, .left_inner = 1,
            .right = job->packed + of.padded.first_map / LANES * POINTS * point,
            .right_inner = LANES, .panel_step = POINTS * point,
            .out = own->source_block, .out_row = plan->source_row,
        };
        multiply_points(sharing, plan->target_point, point, plan->source_point);
        scatter_block(&of.padded, own, first, cells);
    }
    report_taps(&of, own->totals, totals_point);
}

#endif
