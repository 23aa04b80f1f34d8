/* Convolution as one matrix product, with a row for each position and a term for each tap and map.
 *
 * The product reads the windows where they lie, in a padded buffer that holds a group of images.
 * Rows go cell by cell: a cell is the one position, or if halved the two or four, of a pixel. */
#ifndef EXACT_LAYERS_DIRECT_H
#define EXACT_LAYERS_DIRECT_H

#include "halving.h"
#include "padded_buffer.h"
#include "product.h"

/* A value is at its row's offset plus its term's. */
typedef struct {
    padded_buffer padded;
    ptrdiff_t positions, image_rows, terms; /* the first two of a cell and of an image */
    ptrdiff_t *row_at, *term_at;
} windows;

static windows windows_in(padded_buffer c, ptrdiff_t images, ptrdiff_t *offsets) {
    const edge_plan plan = c.edge->plan;
    ptrdiff_t positions = plan.cell_height * plan.cell_width, terms = tap_count(&plan) * c.maps;
    const windows w = {c, positions, plan.cell_rows * plan.cell_columns * positions, terms,
                       offsets + terms, offsets};
    for (ptrdiff_t y = 0; y < plan.window_height; y++)
        for (ptrdiff_t x = 0; x < plan.window_width; x++)
            for (ptrdiff_t map = 0, tap = tap_at(&c, y, x); map < c.maps; map++)
                *offsets++ = tap + map;
    for (ptrdiff_t i = 0; i < positions; i++)
        *offsets++ = window_at(&c, i / plan.cell_width, i % plan.cell_width);
    /* Each of the others lies one step on from an earlier one. */
    ptrdiff_t counts[] = {plan.cell_columns, plan.cell_rows, least(images, plan.group_images)};
    ptrdiff_t steps[] = {window_at(&c, 0, plan.cell_width), window_at(&c, plan.cell_height, 0),
                         padded_size(&c)};
    for (ptrdiff_t axis = 0, done = positions; axis < 3; done *= counts[axis++])
        for (ptrdiff_t n = 1; n < counts[axis]; n++)
            for (ptrdiff_t i = 0; i < done; i++) *offsets++ = w.row_at[i] + n * steps[axis];
    return w;
}

/* Returns the number of images that it has loaded. */
INLINE ptrdiff_t load_group(const windows *w, float *values, ptrdiff_t first, ptrdiff_t stop) {
    ptrdiff_t images = least(w->padded.edge->plan.group_images, stop - first);
    for (ptrdiff_t i = 0; i < images; i++) {
        float *image = values + i * padded_size(&w->padded);
        fill_padding(&w->padded, image, 0);
        load_image(&w->padded, image, first + i);
    }
    return images;
}

INLINE void deliver_cells(int positions, const edge *edge, const float *rows, ptrdiff_t first,
                          ptrdiff_t count) {
    ptrdiff_t pitch = edge->target->pitch;
    float *sums = edge->target->sums, *winners = edge->winners;
    int is_first = edge->plan.first_in;
    for (ptrdiff_t at = first * pitch; count > 0; count--, rows += positions * pitch)
        for (ptrdiff_t map = 0; map < pitch; map += WIDTH, at += WIDTH) {
            vec cell[4];
            UNROLL for (int i = 0; i < positions; i++) cell[i] = v_load(rows + i * pitch + map);
            if (positions > 1)
                deliver_largest(positions, cell, sums + at, winners + at, is_first);
            else
                v_contribute(sums + at, cell[0], is_first);
        }
}

INLINE void collect_cells(int positions, const edge *edge, float *rows, ptrdiff_t first,
                          ptrdiff_t count) {
    ptrdiff_t pitch = edge->target->pitch;
    const float *gradients = edge->target->gradients, *winners = edge->winners;
    for (ptrdiff_t at = first * pitch; count > 0; count--, rows += positions * pitch)
        for (ptrdiff_t map = 0; map < pitch; map += WIDTH, at += WIDTH) {
            vec cell[4];
            collect_largest(positions, cell, gradients + at, winners + at);
            UNROLL for (int i = 0; i < positions; i++) v_store(rows + i * pitch + map, cell[i]);
        }
}

static void direct(const void *shared, ptrdiff_t run, const workspace *own) {
    const edge_job *job = shared;
    const edge *edge = job->edge;
    const layer *target = edge->target;
    ptrdiff_t image = run * edge->plan.run_images;
    ptrdiff_t stop = least(job->images, image + edge->plan.run_images);
    const windows w =
        windows_in(padded_buffer_for(edge, 0, edge->source->maps), stop - image, own->offsets);
    int in_place = w.positions == 1 && edge->plan.first_in;
    for (ptrdiff_t pixel = image * target->height * target->width; image < stop;) {
        ptrdiff_t images = load_group(&w, own->padded_values, image, stop);
        ptrdiff_t total = images * w.image_rows / w.positions;
        ptrdiff_t block = block_size(&edge->plan, total);
        for (ptrdiff_t done = 0, cells; done < total; done += cells, pixel += cells) {
            cells = least(block, total - done);
            multiply_scattered(&(product){
                .rows = cells * w.positions, .inner = w.terms, .columns = target->maps,
                .left = own->padded_values, .row_at = w.row_at + done * w.positions,
                .inner_at = w.term_at,
                .right = job->packed, .right_inner = LANES, .panel_step = w.terms * LANES,
                .out = in_place ? target->sums + pixel * target->pitch : own->target_block,
                .out_row = target->pitch,
            });
            if (w.positions == 4) deliver_cells(4, edge, own->target_block, pixel, cells);
            else if (w.positions == 2) deliver_cells(2, edge, own->target_block, pixel, cells);
            else if (!in_place) deliver_cells(1, edge, own->target_block, pixel, cells);
        }
        image += images;
    }
}

/* Adds what some rows' gradients give to the values in their windows. */
static void share_out(const edge_job *job, const windows *w, const workspace *own,
                      const float *gradients, const ptrdiff_t *row_at, ptrdiff_t rows) {
    const layer *target = job->edge->target;
    ptrdiff_t taps = tap_count(&job->edge->plan), row = job->edge->plan.source_row;
    ptrdiff_t maps = w->padded.maps, pitch = w->padded.pitch, panel = taps * target->maps * LANES;
    const float *packed = job->packed + w->padded.first_map / LANES * panel;
    float *shares = own->source_block, *padded = own->padded_gradients;
    for (ptrdiff_t tap = 0; tap < taps; tap++)
        multiply(&(product){
            .rows = rows, .inner = target->maps, .columns = maps,
            .left = gradients, .left_row = target->pitch, .left_inner = 1,
            .right = packed + tap * target->maps * LANES, .right_inner = LANES, .panel_step = panel,
            .out = shares + tap * pitch, .out_row = row,
        });
    /* The taps of a window's row are one run of floats, unless they are dilated. */
    ptrdiff_t joined = job->edge->plan.dilation_across == 1 ? job->edge->plan.window_width : 1;
    for (const ptrdiff_t *stop = row_at + rows; row_at < stop; row_at++, shares += row)
        for (ptrdiff_t tap = 0; tap < taps; tap += joined) {
            float *to = padded + *row_at + w->term_at[tap * maps];
            for (ptrdiff_t i = 0; i < joined * pitch; i += WIDTH)
                v_contribute(to + i, v_load(shares + tap * pitch + i), 0);
        }
}

/* Both gradients, for one part of the batch and one slice of the source's maps. */
static void direct_backward(const void *shared, ptrdiff_t index, const workspace *own) {
    const edge_job *job = shared;
    const edge *edge = job->edge;
    const layer *target = edge->target;
    const slice of = slice_for(job, index);
    const windows w = windows_in(of.padded, of.stop - of.first, own->offsets);
    ptrdiff_t pitch = target->pitch, size = padded_size(&w.padded);
    int from_hidden = !edge->source->images;
    for (ptrdiff_t image = of.first, pixel = image * target->height * target->width;
         image < of.stop;) {
        ptrdiff_t images = load_group(&w, own->padded_values, image, of.stop);
        ptrdiff_t total = images * w.image_rows / w.positions;
        ptrdiff_t block = block_size(&edge->plan, total);
        if (from_hidden) memset(own->padded_gradients, 0, images * size * sizeof(float));
        for (ptrdiff_t done = 0, cells; done < total; done += cells, pixel += cells) {
            cells = least(block, total - done);
            if (w.positions == 4) collect_cells(4, edge, own->target_block, pixel, cells);
            if (w.positions == 2) collect_cells(2, edge, own->target_block, pixel, cells);
            const float *gradients =
                w.positions > 1 ? own->target_block : target->gradients + pixel * pitch;
            const ptrdiff_t *row_at = w.row_at + done * w.positions;
            multiply_scattered(&(product){
                .rows = w.terms, .inner = cells * w.positions, .columns = target->maps,
                .left = own->padded_values, .row_at = w.term_at, .inner_at = row_at,
                .right = gradients, .right_inner = pitch, .panel_step = LANES,
                .out = own->totals, .out_row = pitch, .resumes = image > of.first || done > 0,
            });
            if (from_hidden) share_out(job, &w, own, gradients, row_at, cells * w.positions);
        }
        for (ptrdiff_t i = 0; from_hidden && i < images; i++)
            store_gradients(&w.padded, own->padded_gradients + i * size, image + i);
        image += images;
    }
    for (ptrdiff_t tap = 0; tap < tap_count(&edge->plan); tap++)
        memcpy(of.partial + tap * edge->source->maps * pitch,
               own->totals + tap * w.padded.maps * pitch, w.padded.maps * pitch * sizeof(float));
}

#endif
