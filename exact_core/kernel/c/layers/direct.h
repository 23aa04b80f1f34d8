/* Convolution as one matrix product. A cell is the one position, or if halved the four, behind a
 * pixel of the target. Each position has a row in both blocks; the source's is [tap][map].
 *
 * A tap's last vector may spill over the next tap, which is written later, or the row's slack. */
#ifndef EXACT_LAYERS_DIRECT_H
#define EXACT_LAYERS_DIRECT_H

#include "cells.h"

INLINE ptrdiff_t cell_positions(const edge_plan *plan) { return plan->halved ? 4 : 1; }
INLINE ptrdiff_t tap_count(const edge_plan *plan) {
    return plan->window_height * plan->window_width;
}

/* Copies a cell's windows into its rows, or adds its rows onto the windows. */
INLINE void move_windows(const bench *b, ptrdiff_t slot, float *corner, int backward) {
    const edge_plan *plan = &b->edge.plan;
    const canvas c = b->canvas;
    ptrdiff_t positions = cell_positions(plan), side = plan->window_width;
    for (ptrdiff_t i = 0; i < positions; i++) {
        float *tap = b->own.source_block + (slot * positions + i) * plan->source_row;
        float *window = corner + window_at(&c, i / 2, i % 2);
        for (ptrdiff_t y = 0; y < side; y++) {
            float *pixel = window + y * c.row;
            for (ptrdiff_t x = 0; x < side; x++, pixel += c.pitch, tap += c.maps) {
                ptrdiff_t map = 0;
                do {
                    if (backward)
                        v_store(pixel + map, v_add(v_load(pixel + map), v_load(tap + map)));
                    else
                        v_store(tap + map, v_load(pixel + map));
                } while ((map += WIDTH) < c.maps);
            }
        }
    }
}

static void direct_gather(const bench *b, ptrdiff_t slot, const float *window) {
    move_windows(b, slot, (float *)window, 0);
}

static void direct_scatter(const bench *b, ptrdiff_t slot, float *window) {
    move_windows(b, slot, window, 1);
}

static void direct_filter(const bench *b, ptrdiff_t cells) {
    const edge_plan *plan = &b->edge.plan;
    ptrdiff_t terms = tap_count(plan) * b->canvas.maps;
    multiply(&(product){
        .rows = cells * cell_positions(plan), .inner = terms, .columns = b->edge.target->maps,
        .left = b->own.source_block, .left_row = plan->source_row, .left_inner = 1,
        .right = b->packed, .right_inner = LANES, .panel_step = terms * LANES,
        .out = b->own.target_block, .out_row = plan->target_row,
    });
}

static void direct_filter_backward(const bench *b, ptrdiff_t cells) {
    const edge_plan *plan = &b->edge.plan;
    ptrdiff_t outs = b->edge.target->maps, panel_step = tap_count(plan) * outs * LANES;
    const float *packed = b->packed + b->canvas.first_map / LANES * panel_step;
    for (ptrdiff_t tap = 0; tap < tap_count(plan); tap++)
        multiply(&(product){
            .rows = cells * cell_positions(plan), .inner = outs, .columns = b->canvas.maps,
            .left = b->own.target_block, .left_row = plan->target_row, .left_inner = 1,
            .right = packed + tap * outs * LANES, .right_inner = LANES, .panel_step = panel_step,
            .out = b->own.source_block + tap * b->canvas.maps, .out_row = plan->source_row,
        });
}

static void direct_deliver(const bench *b, ptrdiff_t slot, cell at) {
    const edge edge = b->edge;
    const float *rows = b->own.target_block + slot * cell_positions(&edge.plan) * edge.plan.target_row;
    ptrdiff_t pixel = pixel_at(edge.target, at.image, at.row, at.column);
    for (ptrdiff_t map = 0; map < edge.target->pitch; map += WIDTH) {
        if (edge.plan.halved) {
            vec four[4];
            UNROLL for (int i = 0; i < 4; i++) four[i] = v_load(rows + i * edge.plan.target_row + map);
            deliver_largest(&edge, pixel + map, four);
        } else {
            v_contribute(edge.target->sums + pixel + map, v_load(rows + map), edge.plan.first_in);
        }
    }
}

static void direct_collect(const bench *b, ptrdiff_t slot, cell at) {
    const edge edge = b->edge;
    float *rows = b->own.target_block + slot * cell_positions(&edge.plan) * edge.plan.target_row;
    ptrdiff_t pixel = pixel_at(edge.target, at.image, at.row, at.column);
    for (ptrdiff_t map = 0; map < edge.target->pitch; map += WIDTH) {
        if (edge.plan.halved) {
            vec four[4];
            collect_largest(&edge, pixel + map, four);
            UNROLL for (int i = 0; i < 4; i++) v_store(rows + i * edge.plan.target_row + map, four[i]);
        } else {
            v_store(rows + map, v_load(edge.target->gradients + pixel + map));
        }
    }
}

static void direct_correlate(const bench *b, ptrdiff_t cells, int resumes) {
    const edge_plan *plan = &b->edge.plan;
    multiply(&(product){
        .rows = tap_count(plan) * b->canvas.maps, .inner = cells * cell_positions(plan),
        .columns = b->edge.target->maps,
        .left = b->own.source_block, .left_row = 1, .left_inner = plan->source_row,
        .right = b->own.target_block, .right_inner = plan->target_row, .panel_step = LANES,
        .out = b->own.totals, .out_row = b->edge.target->pitch, .resumes = resumes,
    });
}

static void direct_report(const bench *b, float *partial) {
    ptrdiff_t pitch = b->edge.target->pitch, slice = b->canvas.maps * pitch;
    for (ptrdiff_t tap = 0; tap < tap_count(&b->edge.plan); tap++)
        memcpy(partial + tap * b->edge.source->maps * pitch, b->own.totals + tap * slice,
               slice * sizeof(float));
}

static const method DIRECT = {
    direct_gather,          direct_filter,  direct_deliver,   direct_collect,
    direct_filter_backward, direct_scatter, direct_correlate, direct_report,
};

#endif
