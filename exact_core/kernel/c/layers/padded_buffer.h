/* An edge reads its source from a padded buffer: one image's values and their padding.
 *
 * Loading it applies the source's norm and ReLU, or for the input its augmentation, so values are
 * never stored, and nothing that reads a window has to mind a border. */
#ifndef EXACT_LAYERS_PADDED_BUFFER_H
#define EXACT_LAYERS_PADDED_BUFFER_H

#include "arrays.h"

/* Some of the source's maps, laid out as [row][column][pitch]. */
typedef struct {
    const edge *edge;
    ptrdiff_t first_map, maps, pitch, row;
} padded_buffer;

/* An image's few maps would fill little of a vector, so where it is read singly it has no gaps. */
INLINE padded_buffer padded_buffer_for(const edge *edge, ptrdiff_t first_map, ptrdiff_t maps) {
    int singly = edge->source->images && edge->plan.method == METHOD_DIRECT;
    ptrdiff_t pitch = singly ? maps : whole_vectors(maps);
    return (padded_buffer){edge, first_map, maps, pitch, edge->plan.padded_width * pitch};
}

/* The offset of the window for a position of the edge's output. */
INLINE ptrdiff_t window_at(const padded_buffer *c, ptrdiff_t y, ptrdiff_t x) {
    return y * c->row * c->edge->plan.stride_down + x * c->pitch * c->edge->plan.stride_across;
}

/* The offset of a tap within its window. */
INLINE ptrdiff_t tap_at(const padded_buffer *c, ptrdiff_t y, ptrdiff_t x) {
    return y * c->row * c->edge->plan.dilation_down + x * c->pitch * c->edge->plan.dilation_across;
}

/* The offset of the first pixel in a row of the image. */
INLINE ptrdiff_t image_row_at(const padded_buffer *c, ptrdiff_t y) {
    return (y + c->edge->plan.padding_down) * c->row + c->edge->plan.padding_across * c->pitch;
}

INLINE ptrdiff_t pixel_at(const layer *layer, ptrdiff_t image, ptrdiff_t y, ptrdiff_t x) {
    return ((image * layer->height + y) * layer->width + x) * layer->pitch;
}

INLINE ptrdiff_t padded_size(const padded_buffer *c) {
    return c->edge->plan.padded_height * c->row;
}

/* Fills all that lies around the image. It may spill over the values, so load those after. */
static void fill_padding(const padded_buffer *c, float *values, float background) {
    const layer *source = c->edge->source;
    for (ptrdiff_t y = 0, at = 0; y <= source->height; y++) {
        ptrdiff_t stop = y < source->height ? image_row_at(c, y) : padded_size(c);
        for (; at < stop; at += WIDTH) v_store(values + at, v_set(background));
        at = stop + source->width * c->pitch;
    }
}

INLINE void clear_gradients(const padded_buffer *c, float *gradients) {
    memset(gradients, 0, padded_size(c) * sizeof(float));
}

/* A backward task's share: the images of one part of the batch, and some of the source's maps. */
typedef struct {
    padded_buffer padded;
    ptrdiff_t first, stop;
    float *partial;
} slice;

INLINE slice slice_for(const edge_job *job, ptrdiff_t index) {
    const edge_plan *plan = &job->edge->plan;
    ptrdiff_t maps = job->edge->source->maps, slices = pieces(maps, plan->slice_maps);
    ptrdiff_t part = index / slices, first_map = index % slices * plan->slice_maps;
    return (slice){
        padded_buffer_for(job->edge, first_map, least(plan->slice_maps, maps - first_map)),
        part * plan->part_images, least(job->images, (part + 1) * plan->part_images),
        job->partials + (part * tap_count(plan) * maps + first_map) * job->edge->target->pitch,
    };
}

/* Mirrors at the first and last pixels, without repeating them. */
INLINE ptrdiff_t reflect(ptrdiff_t place, ptrdiff_t length) {
    if (!RARELY((size_t)place >= (size_t)length)) return place;
    if (length == 1) return 0;
    place = (place < 0 ? -place : place) % (2 * length - 2);
    return place < length ? place : 2 * length - 2 - place;
}

/* A place between two stored pixels, `ahead` of BETWEEN parts on the way to the second. */
enum { BETWEEN = 2 * UNSTRETCHED };
typedef struct {
    ptrdiff_t first, second;
    int32_t ahead;
} neighbours;

/* An image is stretched about its centre. */
INLINE neighbours stretched(ptrdiff_t place, ptrdiff_t length, ptrdiff_t pace, ptrdiff_t step) {
    ptrdiff_t at = (length - 1) * UNSTRETCHED + (2 * place - (length - 1)) * pace;
    ptrdiff_t ahead = (size_t)at % BETWEEN, first = (at - ahead) / BETWEEN;
    return (neighbours){reflect(first, length) * step, reflect(first + 1, length) * step,
                        (int32_t)ahead};
}

INLINE int32_t between(const uint8_t *row, neighbours x) {
    return row[x.first] * (BETWEEN - x.ahead) + row[x.second] * x.ahead;
}

INLINE float interpolated(const uint8_t *map, neighbours y, neighbours x) {
    int32_t sum = between(map + y.first, x) * (BETWEEN - y.ahead);
    if (y.ahead) sum += between(map + y.second, x) * y.ahead;
    return (float)sum * (1.0f / (BETWEEN * BETWEEN));
}

/* Sets the values to an image's, or if it `blends` moves them `share` of the way there. */
INLINE void draw_image(const padded_buffer *c, float *values, const placement image, int stretches,
                       int blends, float share) {
    enum { CHUNK = 64 }; /* columns whose neighbours are worked out together */
    const layer *input = c->edge->source;
    ptrdiff_t height = input->height, width = input->width, pitch = c->pitch;
    for (ptrdiff_t left = 0; left < width; left += CHUNK) {
        neighbours columns[CHUNK];
        ptrdiff_t count = least(CHUNK, width - left);
        for (ptrdiff_t x = 0; x < count; x++)
            columns[x] =
                stretched(left + x - image.right, width, image.column_pace, image.column_step);
        for (ptrdiff_t y = 0; y < height; y++) {
            neighbours rows = stretched(y - image.down, height, image.row_pace, image.row_step);
            for (ptrdiff_t map = c->first_map; map < c->first_map + c->maps; map++) {
                float scale = image.gain * input->scale[map] * image.contrast;
                float shift = input->shift[map] * image.contrast;
                const uint8_t *from = input->pixels + image.origin + map * height * width;
                float *to = values + image_row_at(c, y) + left * pitch + (map - c->first_map);
                for (ptrdiff_t x = 0; x < count; x++, to += pitch) {
                    float level = stretches ? interpolated(from, rows, columns[x])
                                            : from[rows.first + columns[x].first];
                    float value = level * scale + shift;
                    *to = blends ? *to + share * (value - *to) : value;
                }
            }
        }
    }
}

INLINE int is_stretched(const placement *image) {
    return image->row_pace != UNSTRETCHED || image->column_pace != UNSTRETCHED;
}

static void load_input(const padded_buffer *c, float *values, ptrdiff_t place) {
    const placement *batch = c->edge->source->images, image = batch[place];
    ptrdiff_t pitch = c->pitch;
    if (is_stretched(&image))
        draw_image(c, values, image, 1, 0, 1);
    else
        draw_image(c, values, image, 0, 0, 1);
    if (image.partner_share > 0) {
        const placement *partner = batch + image.partner;
        draw_image(c, values, *partner, is_stretched(partner), 1, image.partner_share);
    }
    for (ptrdiff_t y = image.erase_top; y < image.erase_bottom; y++)
        memset(values + image_row_at(c, y) + image.erase_left * pitch, 0,
               (image.erase_right - image.erase_left) * pitch * sizeof(float));
}

static void load_hidden(const padded_buffer *c, float *values, ptrdiff_t image) {
    const layer source = *c->edge->source;
    const float *scale = source.scale + c->first_map, *shift = source.shift + c->first_map;
    const float *from = source.sums + pixel_at(&source, image, 0, 0) + c->first_map;
    ptrdiff_t pitch = c->pitch;
    for (ptrdiff_t y = 0; y < source.height; y++) {
        float *to = values + image_row_at(c, y);
        for (ptrdiff_t x = 0; x < source.width; x++, from += source.pitch, to += pitch)
            for (ptrdiff_t map = 0; map < pitch; map += WIDTH) {
                vec value = v_fma(v_load(from + map), v_load(scale + map), v_load(shift + map));
                v_store(to + map, source.relu ? v_at_least(value, v_zero()) : value);
            }
    }
}

/* Leaves the padding as it is. */
INLINE void load_image(const padded_buffer *c, float *values, ptrdiff_t image) {
    if (c->edge->source->images)
        load_input(c, values, image);
    else
        load_hidden(c, values, image);
}

/* Adds a padded buffer of gradients to the source's, and drops what fell on the padding. */
static void store_gradients(const padded_buffer *c, const float *gradients, ptrdiff_t image) {
    const layer source = *c->edge->source;
    float *to = source.gradients + pixel_at(&source, image, 0, 0) + c->first_map;
    ptrdiff_t pitch = c->pitch;
    int first = c->edge->plan.first_out;
    for (ptrdiff_t y = 0; y < source.height; y++) {
        const float *from = gradients + image_row_at(c, y);
        for (ptrdiff_t x = 0; x < source.width; x++, from += pitch, to += source.pitch)
            for (ptrdiff_t map = 0; map < pitch; map += WIDTH)
                v_contribute(to + map, v_load(from + map), first);
    }
}

#endif
