/* The vector routines of layer networks; each code path fills one `layer_routines` table.
 *
 * A layer is stored as [image][row][column][map], so a vector holds neighbouring maps. A pixel's
 * maps are padded to whole vectors. The spare lanes may hold anything, since no sum runs over
 * lanes. layer_plan.py works out every size and stride.
 */
#ifndef EXACT_LAYERS_H
#define EXACT_LAYERS_H

#include <stdint.h>

#include "paths.h"

enum { NORM_BATCH, NORM_BIAS, NORM_NONE };
enum { METHOD_DIRECT, METHOD_WINOGRAD, METHOD_MAX, METHOD_MEAN, METHOD_DEPTHWISE, METHODS };
enum { UNSTRETCHED = 256 };

/* One augmented image. Flips and turns are in where `origin` is, and in the steps from there. */
typedef struct {
    ptrdiff_t origin; /* in the input layer's `pixels` */
    ptrdiff_t row_step, column_step;
    ptrdiff_t down, right;
    ptrdiff_t erase_top, erase_bottom, erase_left, erase_right;
    ptrdiff_t row_pace, column_pace; /* stored pixels for each UNSTRETCHED that are shown */
    float gain, contrast;
    ptrdiff_t partner; /* the place in the batch of the image that is mixed in */
    float partner_share;
} placement;

/* A layer keeps only its sums. Whoever reads one works out the value, `sum * scale + shift`. */
typedef struct {
    ptrdiff_t maps, pitch, height, width;
    int norm, relu, frozen;
    const placement *images; /* the input layer has these and the pixels in place of sums */
    const uint8_t *pixels;
    float *sums;
    float *gradients; /* of the values, until the backward pass turns them into the sums' */
    float *scale, *shift, *mean, *inverse_deviation;
    float *slope, *offset; /* what the batch's statistics add to a sum's gradient */
    float *parameters, *parameter_gradients, *statistics;
} layer;

/* As EdgePlan in layer_plan.py. */
typedef struct {
    int method, halved, first_in, first_out;
    ptrdiff_t window_height, window_width, stride_down, stride_across;
    ptrdiff_t padding_down, padding_across, dilation_down, dilation_across;
    ptrdiff_t padded_height, padded_width;
    ptrdiff_t cell_height, cell_width, cell_rows, cell_columns, block_cells;
    ptrdiff_t run_images, group_images, part_images, slice_maps;
    ptrdiff_t source_row, source_point, target_row, target_point;
} edge_plan;

typedef struct {
    edge_plan plan;
    const layer *source, *target;
    const float *filters;
    float *filter_gradients;
    float *winners; /* if halved: which of its positions each of the target's sums took */
} edge;

/* One thread's own memory; as Workspace in layer_plan.py. */
typedef struct {
    float *padded_values, *padded_gradients, *source_block, *target_block, *totals;
    ptrdiff_t *offsets;
} workspace;

/* Each step of a pass is a number of tasks, which may run in any order and on any thread. */
typedef void (*task)(const void *job, ptrdiff_t index, const workspace *own);

typedef struct {
    const edge *edge;
    ptrdiff_t images;
    float *packed;   /* the filters, as the matrix products read them */
    float *partials; /* the filters' gradient from each part, [part][tap][in][out] */
} edge_job;

enum { BLOCK_PIXELS = 256, JOINED_MAPS = 8 };

typedef struct {
    const layer *layer;
    ptrdiff_t pixels; /* of all images */
    float *partials;  /* two sums for each map, [block][2][pitch] */
} layer_job;

typedef struct {
    float rate, momentum, decay;
} descent;

/* An edge's filters as a matrix with a row for each output map. */
typedef struct {
    ptrdiff_t start, rows, columns;
} filter_matrix;

typedef struct {
    float *parameters, *velocities;
    const float *gradients;
    const filter_matrix *matrices;
    descent rule;
    int newton_steps, renormalise;
} muon_job;

typedef struct {
    int width;

    /* These take an edge_job. There is a task for each ... */
    task pack_forward;      /* LANES maps of the target */
    task pack_backward;     /* LANES maps of the source */
    task forward[METHODS];  /* run of images */
    task backward[METHODS]; /* part of the batch and slice of the source's maps, or a pool's run */
    task join_parts;        /* JOINED_MAPS maps of the source */

    /* These take a layer_job, and there is a task for each block of pixels. */
    task sum_moments, sum_gradients, norm_backward;
    void (*adopt_moments)(const layer_job *job, float alpha);
    void (*adopt_parameters)(const layer *layer);
    void (*join_gradients)(const layer_job *job);

    task muon; /* takes a muon_job, with a task for each matrix */
    void (*nesterov)(float *parameters, float *velocities, const float *gradients, ptrdiff_t count,
                     descent rule);
} layer_routines;

DECLARE_PATHS(layer_routines)

#endif
