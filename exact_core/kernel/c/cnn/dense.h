/* A bundle of convolutions as matrix products, in which every load serves several edges.
 *
 * Each sum takes the same terms in the same order as in convolve.h.
 */
#ifndef EXACT_DENSE_H
#define EXACT_DENSE_H

#include "constants.h"
#include "plane.h"

enum { DENSE_ROWS = REGISTERS >= 16 ? 6 : 3, DENSE_COLUMNS = REGISTERS >= 32 ? 4 : 2 };

typedef wide dense_tile[DENSE_ROWS][DENSE_COLUMNS];

#define EACH_CELL(rows, columns)                  \
    UNROLL for (int row = 0; row < rows; row++)   \
        UNROLL for (int column = 0; column < columns; column++)

/* sums[row][column] += left[row] * right[column], for each term. */
INLINE void add_terms(dense_tile sums, const float *const *left, const float *const *right,
                      const term *terms, int count, const int left_is_weight, const int rows,
                      const int columns) {
    for (const term *at = terms; at < terms + count; at++) {
        wide pixels[DENSE_COLUMNS];
        EACH_CELL(1, columns) pixels[column] = w_load(right[column] + at->right);
        UNROLL for (int row = 0; row < rows; row++) {
            const float *place = left[row] + at->left;
            wide factor = left_is_weight ? w_set(*place) : w_load(place);
            KEEP_IN_REGISTER(factor);
            UNROLL for (int column = 0; column < columns; column++) {
                sums[row][column] = w_fma(factor, pixels[column], sums[row][column]);
            }
        }
    }
}

/* Runs CALL(rows, columns) with both as constants. */
#define WITH_TILE(rows, columns, CALL)                                                   \
    switch (rows * 10 + columns) {                                                       \
        TILE_CASES(1, CALL) TILE_CASES(2, CALL) TILE_CASES(3, CALL) TILE_CASES(4, CALL)  \
        TILE_CASES(5, CALL) TILE_CASES(6, CALL)                                          \
    }
#define TILE_CASES(rows, CALL)                            \
    TILE_CASE(rows, 1, CALL) TILE_CASE(rows, 2, CALL)     \
    TILE_CASE(rows, 3, CALL) TILE_CASE(rows, 4, CALL)
#define TILE_CASE(rows, columns, CALL)                                              \
    case rows * 10 + columns:                                                       \
        if (rows <= DENSE_ROWS && columns <= DENSE_COLUMNS) CALL(rows, columns);    \
        break;

/* One pixel of a few near nodes (rows), for a few vectors of images (columns). */
typedef struct {
    float *const *near;
    const float *filters, *far[DENSE_COLUMNS];
    ptrdiff_t near_at[DENSE_COLUMNS];
    const term *terms;
    int term_count, fresh;
} pixel_job;

INLINE void pixel_tile(const pixel_job *job, const int rows, const int columns) {
    const float *left[DENSE_ROWS];
    dense_tile sums;
    EACH_CELL(rows, 1) left[row] = job->filters + row;
    EACH_CELL(rows, columns) {
        const float *sum = job->near[row] + job->near_at[column];
        sums[row][column] = job->fresh ? w_set(0) : w_load(sum);
        PREFETCH(sum, LANES); /* There are more streams than a CPU's own prefetcher follows. */
    }
    add_terms(sums, left, job->far, job->terms, job->term_count, 1, rows, columns);
    EACH_CELL(rows, columns) w_store(job->near[row] + job->near_at[column], sums[row][column]);
}

NOINLINE void any_pixel_tile(const pixel_job *job, int rows, int columns) {
#define PIXEL_TILE_OF(rows, columns) pixel_tile(job, rows, columns)
    WITH_TILE(rows, columns, PIXEL_TILE_OF)
}

/* As [far][tap][near], so that a tile finds its weights side by side. */
static void pack_filters(float *packed, const float *weights, const bundle *edges, int taps) {
    for (int far = 0; far < edges->far_count; far++, packed += taps * edges->near_count) {
        for (int near = 0; near < edges->near_count; near++) {
            const float *filter = weights + filter_of(edges, near, far);
            for (int tap = 0; tap < taps; tap++) {
                packed[tap * edges->near_count + near] = filter[tap];
            }
        }
    }
}

/* Along one axis, the far pixels that meet a near pixel, counted from that pixel's own place. */
INLINE run reach(int pixel, int near, int far) {
    if (near <= far) return (run){0, taps_between(near, far)};
    return (run){-smaller(pixel, near - far), smaller(far - pixel, 1)};
}

/* A bundle in one direction: forwards it adds to sums, and backwards to the values' gradients. */
typedef struct {
    const bundle *edges;
    const feature_map *nodes, *near, *far; /* the last two stand for all nodes of their side */
    int backward;
} crossing;

INLINE const float *far_map(const crossing *way, int far) {
    const feature_map *node = way->nodes + way->edges->far[far];
    return way->backward ? node->sum : node->value;
}

/* A term for each far node and pixel in reach: its packed tap, and its place from the first. */
static int list_terms(term *terms, const crossing *way, run rows, run columns) {
    const ptrdiff_t width = taps_between(way->near->width, way->far->width);
    const ptrdiff_t tap_step = way->edges->near_count, taps = filter_size(way->near, way->far);
    term *next = terms;
    for (int j = rows.first; j < rows.stop; j++) {
        for (int k = columns.first; k < columns.stop; k++) {
            *next++ = (term){(abs(j) * width + abs(k)) * tap_step,
                             ((ptrdiff_t)j * way->far->width + k) * LANES};
        }
    }
    const ptrdiff_t each = next - terms;
    for (int far = 1; far < way->edges->far_count; far++) {
        const term apart = {far * taps * tap_step, far_map(way, far) - far_map(way, 0)};
        for (int i = 0; i < each; i++) {
            *next++ = (term){terms[i].left + apart.left, terms[i].right + apart.right};
        }
    }
    return (int)(next - terms);
}

/* The offset of the nth vector of images at pixel (y, x). */
INLINE ptrdiff_t vector_at(const feature_map *node, int n, ptrdiff_t y, int x) {
    return n / PARTS * node->group_step + (y * node->width + x) * LANES + n % PARTS * WIDTH;
}

/* Every pixel of every near node, for `columns` vectors of images from the `first` on. */
static void convolve_vectors(const batch *batch, const crossing *way, int first, int columns) {
    const feature_map *near = way->near, *far = way->far;
    pixel_job job = {.terms = batch->terms, .fresh = way->edges->fresh};
    run listed[2] = {{0}};
    for (int y = 0; y < near->height; y++) {
        for (int x = 0; x < near->width; x++) {
            const run wanted[2] = {reach(y, near->height, far->height),
                                   reach(x, near->width, far->width)};
            if (memcmp(wanted, listed, sizeof listed)) {
                job.term_count = list_terms(batch->terms, way, wanted[0], wanted[1]);
                memcpy(listed, wanted, sizeof listed);
            }
            for (int column = 0; column < columns; column++) {
                job.near_at[column] = vector_at(near, first + column, y, x);
                job.far[column] = far_map(way, 0) + vector_at(far, first + column, y, x);
            }
            for (int node = 0, rows; node < way->edges->near_count; node += rows) {
                rows = next_piece(way->edges->near_count - node, DENSE_ROWS);
                job.near = batch->maps + node, job.filters = batch->spare + node;
                any_pixel_tile(&job, rows, columns);
            }
        }
    }
}

static void convolve_densely(const batch *batch, const bundle *edges, int backward) {
    const feature_map *nodes = batch->nodes;
    const crossing way = {edges, nodes, nodes + edges->near[0], nodes + edges->far[0], backward};
    for (int near = 0; near < edges->near_count; near++) {
        const feature_map *node = nodes + edges->near[near];
        batch->maps[near] = backward ? node->gradient : node->sum;
    }
    pack_filters(batch->spare, batch->weights, edges, filter_size(way.near, way.far));
    for (int first = 0, columns; first < batch->groups * PARTS; first += columns) {
        columns = next_piece(batch->groups * PARTS - first, DENSE_COLUMNS);
        convolve_vectors(batch, &way, first, columns);
    }
}

#endif
