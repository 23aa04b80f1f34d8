#ifndef EXACT_PLANE_H
#define EXACT_PLANE_H

#include <stdlib.h>

#include "../cnn.h"
#include "../vector.h"

enum { PARTS = LANES / WIDTH };

/* One group of a feature map. */
typedef struct {
    float *values;
    int height, width;
} plane;

INLINE int smaller(int a, int b) { return a < b ? a : b; }
INLINE int larger(int a, int b) { return a > b ? a : b; }
INLINE ptrdiff_t row_step(plane map) { return (ptrdiff_t)map.width * LANES; }
INLINE int taps_between(int side, int other_side) { return abs(side - other_side) + 1; }

INLINE int filter_size(const feature_map *a, const feature_map *b) {
    return taps_between(a->height, b->height) * taps_between(a->width, b->width);
}

INLINE int filter_of(const bundle *edges, int near, int far) {
    return edges->filters[far * edges->near_count + near];
}

INLINE plane group_of(const feature_map *node, float *map, int group) {
    return (plane){map + group * node->group_step, node->height, node->width};
}

#endif
