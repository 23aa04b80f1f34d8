/* Truncated backpropagation through one block.
 *
 * The optimizee's gradients count as constants. An update then moves every later loss by that
 * loss's gradient, and coordinates no longer touch each other: each block is replayed by itself. */

/* Gradients that a layer hands to the step before. */
typedef struct {
    lstm_row hidden[UNITS], cell[UNITS];
} carried;

/* Turns the record's gates into the gradients of their sums. */
static void back_through_gates(layer_record *record, lstm_row *from_above, carried *carry) {
    for (int at = 0; at < UNITS * BLOCK; at += WIDTH) {
        float *gates = rows_at(record->gates, 0) + at, *carried_cell = rows_at(carry->cell, 0) + at;
        vec in = v_load(gates + INPUT_GATE * BLOCK), forget = v_load(gates + FORGET_GATE * BLOCK);
        vec candidate = v_load(gates + CANDIDATE * BLOCK), out = v_load(gates + OUTPUT_GATE * BLOCK);
        vec squashed = v_load(rows_at(record->squashed_cell, 0) + at);
        vec before = v_load(rows_at(record->cell_before, 0) + at);

        vec hidden = v_add(v_load(rows_at(from_above, 0) + at), v_load(rows_at(carry->hidden, 0) + at));
        vec cell = v_fma(v_mul(hidden, out), tanh_slope(squashed), v_load(carried_cell));
        v_store(gates + INPUT_GATE * BLOCK, v_mul(v_mul(cell, candidate), sigmoid_slope(in)));
        v_store(gates + FORGET_GATE * BLOCK, v_mul(v_mul(cell, before), sigmoid_slope(forget)));
        v_store(gates + CANDIDATE * BLOCK, v_mul(v_mul(cell, in), tanh_slope(candidate)));
        v_store(gates + OUTPUT_GATE * BLOCK, v_mul(v_mul(hidden, squashed), sigmoid_slope(out)));
        v_store(carried_cell, v_mul(cell, forget));
    }
}

/* The gradient of UNITS inputs, whose first weight is at `weights`. */
NOINLINE void back_to_inputs(const float *weights, int input_count, layer_record *record,
                             lstm_row *out) {
    strided transposed = {weights, 1, input_count};
    multiply(UNITS, GATES, BLOCK, transposed, rows_at(record->gates, 0), rows_at(out, 0));
}

static void back_through_step(const lstm_rule *rule, step_record *record, const float *of_update,
                              carried carry[2]) {
    ALIGNED lstm_row from_above[UNITS];
    EACH_VECTOR(lane) {
        vec slope = v_mul(v_load(of_update + lane), v_set(rule->scale));
        if (rule->normalised) slope = v_mul(slope, tanh_slope(v_load(record->output + lane)));
        v_store(record->output + lane, slope);
        const float *head = rule->weights + HEAD_WEIGHTS + (HIDDEN_2 - ONE);
        for (int unit = 0; unit < UNITS; unit++)
            v_store(from_above[unit] + lane, v_mul(slope, v_set(head[unit])));
    }
    const float *second = rule->weights + WEIGHTS_2;
    back_through_gates(&record->layers[1], from_above, &carry[1]);
    back_to_inputs(second + (HIDDEN_2 - HIDDEN_1), INPUTS_2, &record->layers[1], carry[1].hidden);
    back_to_inputs(second, INPUTS_2, &record->layers[1], from_above);
    back_through_gates(&record->layers[0], from_above, &carry[0]);
    back_to_inputs(rule->weights + HIDDEN_1, INPUTS_1, &record->layers[0], carry[0].hidden);
}

/* The last tile reads a few rows past the inputs, still inside the record, and drops their sums. */
enum { TILE_GATES = REGISTERS >= 32 ? 4 : REGISTERS >= 16 ? 2 : 1, TILE_INPUTS = 6 };
enum { STEP_STRIDE = sizeof(step_record) / sizeof(float) };

/* Each lane sums over the steps, oldest first, and within a step over its two coordinates. */
INLINE void add_tile(int gate_count, const float *slopes, const float *inputs, int steps,
                     int wanted, int input_count, float *sums) {
    vec tile[TILE_GATES][TILE_INPUTS];
    UNROLL for (int gate = 0; gate < gate_count; gate++)
        UNROLL for (int input = 0; input < TILE_INPUTS; input++) tile[gate][input] = v_zero();
    for (int step = 0; step < steps; step++, slopes += STEP_STRIDE, inputs += STEP_STRIDE)
        for (int half = 0; half < BLOCK; half += LANES) {
            vec slope[TILE_GATES];
            UNROLL for (int gate = 0; gate < gate_count; gate++)
                slope[gate] = v_load(slopes + gate * BLOCK + half);
            UNROLL for (int input = 0; input < TILE_INPUTS; input++) {
                vec value = v_load(inputs + input * BLOCK + half);
                UNROLL for (int gate = 0; gate < gate_count; gate++)
                    tile[gate][input] = v_fma(slope[gate], value, tile[gate][input]);
            }
        }
    UNROLL for (int gate = 0; gate < gate_count; gate++)
        UNROLL for (int input = 0; input < TILE_INPUTS; input++) {
            float *sum = sums + (gate * input_count + input) * LANES;
            if (input < wanted) v_store(sum, v_add(v_load(sum), tile[gate][input]));
        }
}

/* sums[gate][input] += the products of a gate's gradient and an input, over the tape. */
INLINE void add_products(int band, int gate_count, lstm_row *slopes, int input_count,
                         lstm_row *inputs, int steps, float *sums) {
    for (int gate = 0; gate < gate_count; gate += band)
        for (int input = 0; input < input_count; input += TILE_INPUTS)
            for (int lane = 0; lane < LANES; lane += WIDTH)
                add_tile(band, rows_at(slopes, gate) + lane, rows_at(inputs, input) + lane, steps,
                         input_count - input, input_count,
                         sums + (gate * input_count + input) * LANES + lane);
}

NOINLINE void add_layer_products(layer_record *first, int input_count, int steps, float *sums) {
    add_products(TILE_GATES, GATES, first->gates, input_count, first->inputs, steps, sums);
}

static void replay(const lstm_rule *rule, const float *start, const float *gradients,
                   const float *slopes, const float *importance, int steps, step_record *tape,
                   float *sums) {
    ALIGNED lstm_row state[STATE_ROWS];
    memcpy(state, start, sizeof state);
    for (int step = 0; step < steps; step++)
        advance_block(rule, state, gradients + step * BLOCK, tape[step].output, &tape[step]);

    ALIGNED carried carry[2] = {0};
    lstm_row of_update = {0};
    for (int step = steps - 1; step >= 0; step--) {
        const float *next = slopes + step * BLOCK;
        for (int lane = 0; lane < BLOCK; lane++) of_update[lane] += importance[lane] * next[lane];
        back_through_step(rule, &tape[step], of_update, carry);
    }
    add_layer_products(&tape->layers[0], INPUTS_1, steps, sums);
    add_layer_products(&tape->layers[1], INPUTS_2, steps, sums + WEIGHTS_2 * LANES);
    add_products(1, 1, &tape->output, HEAD_INPUTS, tape->head_inputs, steps,
                 sums + HEAD_WEIGHTS * LANES);
}

static void total(const float *sums, float *gradient) {
    for (int weight = 0; weight < WEIGHTS; weight++) gradient[weight] = sum_lanes(sums + weight * LANES);
}
