/* AdamW, whose rate and decay a small LSTM corrects for each coordinate. Lanes are coordinates. */
#ifndef EXACT_CORRECTOR_H
#define EXACT_CORRECTOR_H

#include "paths.h"

/* The LSTM reads its hidden values, some features of a coordinate, and the context of the run. */
enum { UNITS = 4, FEATURES = 5, CONTEXT = 6, INPUTS = UNITS + FEATURES + CONTEXT };

/* The weights are [row][input]: first the gates' rows, and then the head's for the two factors. */
enum { INPUT_GATE = 0, FORGET_GATE = UNITS, CANDIDATE = 2 * UNITS, OUTPUT_GATE = 3 * UNITS };
enum { GATES = 4 * UNITS, FACTORS = 2, WEIGHTS = (GATES + FACTORS) * INPUTS };

/* The state of a block of LANES coordinates is [row][lane]. */
enum { HIDDEN = 0, CELL = UNITS, RATE_FACTOR = 2 * UNITS, DECAY_FACTOR, MEAN, SQUARE, STATE_ROWS };

/* The rows that the backward pass needs of each step. */
enum { RECORD_ROWS = 4 + INPUTS + GATES + 3 * UNITS + FACTORS };

/* What one step is for all coordinates of a tensor. The shares hold Adam's bias correction. */
typedef struct {
    float mean_share, square_share, rate, decay, runs_lstm, context[CONTEXT];
} moment;

typedef struct {
    /* Moves `count` parameters by one step; `state` holds whole blocks. */
    void (*step)(const float *weights, const moment *now, float *state, const float *gradients,
                 float *parameters, ptrdiff_t count);
    /* Replays one block from its first `parameters`, over gradients[steps][LANES]. `slopes` are
     * those of a loss after the last step, whose gradient it adds to sums[WEIGHTS][LANES]. */
    void (*replay)(const float *weights, const moment *moments, int steps, const float *parameters,
                   const float *gradients, const float *slopes, void *tape, float *sums);
    void (*total)(const float *sums, float *gradient);
} corrector_routines;

DECLARE_PATHS(corrector_routines)

#endif
