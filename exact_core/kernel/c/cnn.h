/* The vector routines of CNN training; each code path fills one `cnn_routines` table.
 *
 * A batch is cut into groups of LANES images, and a feature map is [group][row][column][lane].
 */
#ifndef EXACT_CNN_H
#define EXACT_CNN_H

#include <stdint.h>

#include "paths.h"

/* One group of a feature map. */
typedef struct {
    float *values;
    int height, width;
} plane;

/* A node's two maps, with zero in the lanes past the batch's last image. The backward pass
 * replaces the sum by its gradient. */
typedef struct {
    float *sum, *value;
    int height, width;
    float mean, variance; /* what `activate` normalises with */
} feature_map;

typedef struct {
    float rate, momentum, decay;
} nesterov_settings;

typedef struct {
    /* Adds an edge's output to `to`. With the planes exchanged it adds the source's gradient. */
    void (*convolve)(plane to, plane from, const float *filter);
    /* Adds to LANES running sums for each weight; `end_sums` then makes one number of each. */
    void (*add_filter_gradient)(float *sums, plane source, plane target_gradient);
    void (*end_sums)(float *totals, const float *sums, size_t count);

    void (*measure)(feature_map *map, int images);
    /* `norm` is the scale and the shift; every value is multiplied by `keep`. */
    void (*activate)(const feature_map *map, int images, const float *norm, float keep);
    void (*drop)(const feature_map *map, int images, float rate, uint32_t key);
    /* Replaces the sums by their gradient, and uses up `value_gradient`. */
    void (*deactivate)(const feature_map *map, int images, const float *norm, float *norm_gradient,
                       float *value_gradient);

    void (*nesterov)(float *weights, float *velocities, const float *gradients, size_t count,
                     nesterov_settings settings);
    /* Nothing but multiply-adds, to measure the core's peak. Returns how many it did. */
    double (*multiply_add_burst)(int rounds, float *sink);
} cnn_routines;

DECLARE_PATHS(cnn_routines)

#endif
