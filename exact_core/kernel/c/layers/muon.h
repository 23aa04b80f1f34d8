/* Muon (Jordan et al., 2024): momentum, with nearly the closest orthogonal matrix as direction.
 *
 * A Newton-Schulz step multiplies the tall matrix X by a polynomial in X'X. The steps are taken on
 * that small square alone, so X itself enters only two products however many steps there are. */
#ifndef EXACT_LAYERS_MUON_H
#define EXACT_LAYERS_MUON_H

#include <math.h>

#include "momentum.h"
#include "product.h"

/* out = left' right, for factors of `inner` rows and a product that is known to be symmetric.
 * Only the upper triangle is computed, and the lower one mirrors it. */
static void symmetric_product(float *out, const float *left, const float *right, ptrdiff_t inner,
                              ptrdiff_t side) {
    enum { STRIP = TILE_COLUMNS > LANES ? TILE_COLUMNS : LANES };
    ptrdiff_t pitch = skewed(side);
    for (ptrdiff_t done = 0; done < inner; done += INNER_CHUNK)
        for (ptrdiff_t column = 0; column < side; column += STRIP)
            multiply(&(product){
                .rows = least(side, column + STRIP), .inner = least(INNER_CHUNK, inner - done),
                .columns = least(STRIP, side - column),
                .left = left + done * pitch, .left_row = 1, .left_inner = pitch,
                .right = right + done * pitch + column, .right_inner = pitch, .panel_step = LANES,
                .out = out + column, .out_row = pitch, .resumes = done > 0,
            });
    for (ptrdiff_t top = 0; top < side; top += 8) {
        transpose(out + top * pitch, pitch, out + top, pitch, top, least(8, side - top));
        for (ptrdiff_t row = top; row < least(side, top + 8); row++)
            for (ptrdiff_t column = top; column < row; column++)
                out[row * pitch + column] = out[column * pitch + row];
    }
}

/* Keller Jordan's coefficients, which bring singular values near 1 in very few steps. */
static void step_polynomial(float *out, const float *gram, ptrdiff_t side) {
    ptrdiff_t pitch = skewed(side);
    symmetric_product(out, gram, gram, side, side);
    for (ptrdiff_t row = 0; row < side; row++) {
        for (ptrdiff_t i = row * pitch; i < row * pitch + side; i += WIDTH) {
            vec linear = v_mul(v_load(gram + i), v_set(-4.775f));
            v_store(out + i, v_scaled_add(v_load(out + i), 2.0315f, linear));
        }
        out[row * pitch + row] += 3.4445f;
    }
}

/* Finds the square that makes `tall` nearly orthogonal, but for a factor `*shrink`. */
static const float *orthogonaliser(const float *tall, ptrdiff_t height, ptrdiff_t side, int steps,
                                   float *squares, float *shrink) {
    ptrdiff_t pitch = skewed(side), size = side * pitch;
    float *gram = squares, *step = gram + size, *all_steps = step + size, *spare = all_steps + size;
    symmetric_product(gram, tall, tall, height, side);
    double trace = 0;
    for (ptrdiff_t i = 0; i < side; i++) trace += gram[i * pitch + i];
    *shrink = (float)(1 / (sqrt(trace) + 1e-7));
    for (ptrdiff_t row = 0; row < side; row++)
        for (ptrdiff_t i = row * pitch; i < row * pitch + side; i += WIDTH)
            v_store(gram + i, v_flush(v_mul(v_load(gram + i), v_set(*shrink * *shrink))));

    step_polynomial(step, gram, side);
    memcpy(all_steps, step, size * sizeof(float));
    for (int done = 1; done < steps; done++) {
        symmetric_product(spare, gram, step, side, side);
        symmetric_product(gram, step, spare, side, side);
        step_polynomial(step, gram, side);
        symmetric_product(spare, all_steps, step, side, side);
        memcpy(all_steps, spare, size * sizeof(float));
    }
    return all_steps;
}

/* The factor that makes the squared weights add up to `total`. */
static float rescaling(const float *weights, ptrdiff_t count, ptrdiff_t total) {
    float lanes[LANES] = {0};
    for (ptrdiff_t i = 0; i < count; i += WIDTH) {
        vec weight = v_load_within(weights + i, count - i);
        v_store(lanes + i % LANES, v_fma(weight, weight, v_load(lanes + i % LANES)));
    }
    float squares = sum_lanes(lanes);
    return squares > 0 ? (float)sqrt((double)total / squares) : 1;
}

/* Converts between a filter matrix without padding and its tall form, whose rows are skewed. */
static void restack(float *to, const float *from, filter_matrix m, int to_tall) {
    ptrdiff_t pitch = skewed(least(m.rows, m.columns));
    ptrdiff_t to_pitch = to_tall ? pitch : m.columns, from_pitch = to_tall ? m.columns : pitch;
    if (m.rows > m.columns)
        for (ptrdiff_t row = 0; row < m.rows; row++)
            memcpy(to + row * to_pitch, from + row * from_pitch, m.columns * sizeof(float));
    else
        transpose(to, to_pitch, from, from_pitch, to_tall ? m.rows : m.columns,
                  to_tall ? m.columns : m.rows);
}

static void muon(const void *shared, ptrdiff_t index, const workspace *own) {
    enum { BAND = 16 * TILE_ROWS };
    const muon_job *job = shared;
    const filter_matrix m = job->matrices[index];
    ptrdiff_t count = m.rows * m.columns, side = least(m.rows, m.columns), height = count / side;
    ptrdiff_t pitch = skewed(side);
    float *weights = job->parameters + m.start, *velocities = job->velocities + m.start;
    float *first = own->source_block, *second = own->target_block, shrink;

    for (ptrdiff_t i = 0; i < count; i += WIDTH)
        v_store(first + i, accelerate(velocities + i, job->gradients + m.start + i, count - i,
                                      job->rule.momentum));
    restack(second, first, m, 1);
    const float *square =
        orthogonaliser(second, height, side, job->newton_steps, own->totals, &shrink);
    for (ptrdiff_t row = 0; row < height; row += BAND)
        multiply(&(product){
            .rows = least(BAND, height - row), .inner = side, .columns = side,
            .left = second + row * pitch, .left_row = pitch, .left_inner = 1,
            .right = square, .right_inner = pitch, .panel_step = LANES,
            .out = first + row * pitch, .out_row = pitch,
        });
    restack(second, first, m, 0);

    float keep = job->renormalise ? rescaling(weights, count, m.rows) : kept_share(job->rule);
    for (ptrdiff_t i = 0; i < count; i += WIDTH)
        descend(weights + i, count - i, keep, job->rule.rate * shrink, v_load(second + i));
}

#endif
