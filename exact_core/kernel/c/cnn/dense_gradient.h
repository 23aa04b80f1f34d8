/* The filter gradients of a bundle whose targets are no larger than its sources.
 *
 * A tile's rows are taps, counted through all the sources' filters, and its columns are targets.
 * Its terms are positions in a target's map, through all groups.
 */
#include "dense.h"

/* Some taps and targets, with LANES running sums for each pair. */
typedef struct {
    const float *sources[PIECE_TAPS], *targets[PIECE_TARGETS];
    float *sums; /* [target][tap][lane] */
    int tap_count, target_count;
} piece;

INLINE void gradient_tile(const piece *piece, int tap, int target, const term *terms, int count,
                          int fresh, const int rows, const int columns) {
    const ptrdiff_t step = (ptrdiff_t)piece->tap_count * LANES;
    for (int lane = 0; lane < LANES; lane += WIDTH) {
        float *stored = piece->sums + target * step + tap * LANES + lane;
        const float *left[DENSE_ROWS], *right[DENSE_COLUMNS];
        dense_tile sums;
        EACH_CELL(rows, 1) left[row] = piece->sources[tap + row] + lane;
        EACH_CELL(1, columns) right[column] = piece->targets[target + column] + lane;
        EACH_CELL(rows, columns) {
            sums[row][column] = fresh ? w_set(0) : w_load(stored + column * step + row * LANES);
        }
        add_terms(sums, left, right, terms, count, 0, rows, columns);
        EACH_CELL(rows, columns) w_store(stored + column * step + row * LANES, sums[row][column]);
    }
}

NOINLINE void add_positions(const piece *piece, const term *terms, int count, int fresh) {
    for (int target = 0, columns; target < piece->target_count; target += columns) {
        columns = next_piece(piece->target_count - target, DENSE_COLUMNS);
        for (int tap = 0, rows; tap < piece->tap_count; tap += rows) {
            rows = next_piece(piece->tap_count - tap, DENSE_ROWS);
#define GRADIENT_TILE_OF(rows, columns) \
    gradient_tile(piece, tap, target, terms, count, fresh, rows, columns)
            WITH_TILE(rows, columns, GRADIENT_TILE_OF)
        }
    }
}

static void sum_piece(const piece *piece, const batch *batch, const feature_map *source,
                      const feature_map *target) {
    int count = 0, fresh = 1;
    for (int group = 0; group < batch->groups; group++) {
        for (ptrdiff_t y = 0; y < target->height; y++) {
            for (int x = 0; x < target->width; x++) {
                if (count == PIECE_POSITIONS) {
                    add_positions(piece, batch->terms, count, fresh);
                    count = fresh = 0;
                }
                batch->terms[count++] =
                    (term){group * source->group_step + (y * source->width + x) * LANES,
                           group * target->group_step + (y * target->width + x) * LANES};
            }
        }
    }
    add_positions(piece, batch->terms, count, fresh);
}

static void dense_filter_gradients(const batch *batch, const bundle *edges) {
    const feature_map *nodes = batch->nodes;
    const feature_map *source = nodes + edges->near[0], *target = nodes + edges->far[0];
    const int taps = filter_size(source, target);
    const int width = taps_between(source->width, target->width);
    piece piece = {.sums = batch->spare};
    int nears[PIECE_TAPS], places[PIECE_TAPS];
    for (int first = 0; first < edges->near_count * taps; first += piece.tap_count) {
        piece.tap_count = next_piece(edges->near_count * taps - first, PIECE_TAPS);
        for (int i = 0; i < piece.tap_count; i++) {
            nears[i] = (first + i) / taps, places[i] = (first + i) % taps;
            ptrdiff_t pixel = places[i] / width * source->width + places[i] % width;
            piece.sources[i] = nodes[edges->near[nears[i]]].value + pixel * LANES;
        }
        for (int far = 0; far < edges->far_count; far += piece.target_count) {
            piece.target_count = smaller(edges->far_count - far, PIECE_TARGETS);
            for (int j = 0; j < piece.target_count; j++) {
                piece.targets[j] = nodes[edges->far[far + j]].sum;
            }
            sum_piece(&piece, batch, source, target);
            const float *sums = piece.sums;
            for (int j = 0; j < piece.target_count; j++) {
                for (int i = 0; i < piece.tap_count; i++, sums += LANES) {
                    const int filter_at = filter_of(edges, nears[i], far + j);
                    batch->gradients[filter_at + places[i]] = sum_lanes(sums);
                }
            }
        }
    }
}
