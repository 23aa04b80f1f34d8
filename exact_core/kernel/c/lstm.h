/* The coordinate-wise LSTM optimizer. Lanes are coordinates, taken a block at a time. */
#ifndef EXACT_LSTM_H
#define EXACT_LSTM_H

#include "paths.h"

enum { UNITS = 20, GATES = 4 * UNITS, FEATURES = 2, BLOCK = 2 * LANES };

/* One value for each coordinate of a block. */
typedef float lstm_row[BLOCK];

/* A block's rows. Their order lets each layer read its inputs, a bias's ONE among them, in one run. */
enum {
    FEATURE = 0,
    HIDDEN_1 = FEATURE + FEATURES,
    ONE = HIDDEN_1 + UNITS,
    HIDDEN_2 = ONE + 1,
    CELL_1 = HIDDEN_2 + UNITS,
    CELL_2 = CELL_1 + UNITS,
    MEAN_GRADIENT = CELL_2 + UNITS,
    MEAN_SQUARE,
    STATE_ROWS
};

/* The weights are [gate][input] for each layer; then the head's. */
enum { INPUT_GATE = 0, FORGET_GATE = UNITS, CANDIDATE = 2 * UNITS, OUTPUT_GATE = 3 * UNITS };
enum { INPUTS_1 = HIDDEN_2 - FEATURE, INPUTS_2 = CELL_1 - HIDDEN_1, HEAD_INPUTS = CELL_1 - ONE };
enum {
    WEIGHTS_2 = GATES * INPUTS_1,
    HEAD_WEIGHTS = WEIGHTS_2 + GATES * INPUTS_2,
    WEIGHTS = HEAD_WEIGHTS + HEAD_INPUTS
};

typedef struct {
    const float *weights;
    int normalised; /* Adam-normalised inputs and a bounded output, or else log and sign. */
    float scale;
} lstm_rule;

/* What the backward pass needs of a step. It turns `gates` and `output` into their gradients. */
typedef struct {
    lstm_row inputs[INPUTS_2], gates[GATES], cell_before[UNITS], squashed_cell[UNITS];
} layer_record;

typedef struct {
    lstm_row head_inputs[HEAD_INPUTS], output;
    layer_record layers[2];
} step_record;

typedef struct {
    /* Moves `count` parameters by one step; `state` holds whole blocks. */
    void (*step)(const lstm_rule *rule, float *state, const float *gradients, float *parameters,
                 ptrdiff_t count);
    /* Replays one block from `state` over `steps` of its gradients. `slopes` are those of the
     * losses after each step, whose gradient it adds to sums[WEIGHTS][LANES]. */
    void (*replay)(const lstm_rule *rule, const float *state, const float *gradients,
                   const float *slopes, const float *importance, int steps, step_record *tape,
                   float *sums);
    void (*total)(const float *sums, float *gradient);
} lstm_routines;

DECLARE_PATHS(lstm_routines)

#endif
