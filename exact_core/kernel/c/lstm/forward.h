/* One step of one block. With a record, it also keeps what the backward pass needs. */

#define EACH_VECTOR(lane) UNROLL for (int lane = 0; lane < BLOCK; lane += WIDTH)

/* max(log|g| / p, -1) and g e^p clipped to [-1, 1], with p = 10. */
static void log_sign_features(lstm_row *state, const float *gradients) {
    EACH_VECTOR(lane) {
        vec gradient = v_load(gradients + lane);
        vec size = v_log(v_at_least(v_abs(gradient), v_set(1e-30f)));
        v_store(state[FEATURE] + lane, v_at_least(v_mul(size, v_set(0.1f)), v_set(-1.0f)));
        v_store(state[FEATURE + 1] + lane, v_clamp(v_mul(gradient, v_set(22026.4658f)), 1.0f));
    }
}

/* Decaying means would end as denormals, which are slow on some CPUs. */
INLINE vec running_mean(float *mean, vec value) {
    vec next = v_fma(v_load(mean), v_set(0.95f), v_mul(value, v_set(0.05f)));
    next = v_if_less(v_abs(next), v_set(1e-30f), v_zero(), next);
    v_store(mean, next);
    return next;
}

/* The mean gradient and the gradient, each over the root mean square. */
static void normalised_features(lstm_row *state, const float *gradients) {
    EACH_VECTOR(lane) {
        vec gradient = v_load(gradients + lane);
        vec mean = running_mean(state[MEAN_GRADIENT] + lane, gradient);
        vec square = running_mean(state[MEAN_SQUARE] + lane, v_mul(gradient, gradient));
        vec size = v_add(v_sqrt(square), v_set(1e-8f));
        vec nan_on_overflow = v_sub(square, square);
        v_store(state[FEATURE] + lane, v_div(mean, size));
        v_store(state[FEATURE + 1] + lane, v_add(v_div(gradient, size), nan_on_overflow));
    }
}

INLINE void advance_layer(const float *weights, int input_count, lstm_row *inputs,
                          lstm_row *hidden, lstm_row *cells, layer_record *record) {
    ALIGNED lstm_row unrecorded[GATES];
    lstm_row *gates = record ? record->gates : unrecorded;
    strided matrix = {weights, input_count, 1};
    multiply(GATES, input_count, BLOCK, matrix, rows_at(inputs, 0), rows_at(gates, 0));
    if (record) {
        memcpy(record->inputs, inputs, input_count * sizeof(lstm_row));
        memcpy(record->cell_before, cells, sizeof record->cell_before);
    }
    /* Two loops, since one would be a chain of two divisions that the CPU cannot overlap. */
    for (int at = 0; at < UNITS * BLOCK; at += WIDTH) {
        vec in = v_sigmoid(v_load(rows_at(gates, INPUT_GATE) + at));
        vec forget = v_sigmoid(v_load(rows_at(gates, FORGET_GATE) + at));
        vec candidate = v_tanh(v_load(rows_at(gates, CANDIDATE) + at));
        float *cell = rows_at(cells, 0) + at;
        v_store(cell, v_fma(forget, v_load(cell), v_mul(in, candidate)));
        if (record) {
            v_store(rows_at(gates, INPUT_GATE) + at, in);
            v_store(rows_at(gates, FORGET_GATE) + at, forget);
            v_store(rows_at(gates, CANDIDATE) + at, candidate);
        }
    }
    for (int at = 0; at < UNITS * BLOCK; at += WIDTH) {
        vec out = v_sigmoid(v_load(rows_at(gates, OUTPUT_GATE) + at));
        vec squashed = v_tanh(v_load(rows_at(cells, 0) + at));
        v_store(rows_at(hidden, 0) + at, v_mul(out, squashed));
        if (record) {
            v_store(rows_at(gates, OUTPUT_GATE) + at, out);
            v_store(rows_at(record->squashed_cell, 0) + at, squashed);
        }
    }
}

/* `output` gets the update before its scale. */
INLINE void advance_block(const lstm_rule *rule, lstm_row *state, const float *gradients,
                          float *output, step_record *record) {
    (rule->normalised ? normalised_features : log_sign_features)(state, gradients);
    EACH_VECTOR(lane) v_store(state[ONE] + lane, v_set(1.0f));
    advance_layer(rule->weights, INPUTS_1, state + FEATURE, state + HIDDEN_1, state + CELL_1,
                  record ? &record->layers[0] : NULL);
    advance_layer(rule->weights + WEIGHTS_2, INPUTS_2, state + HIDDEN_1, state + HIDDEN_2,
                  state + CELL_2, record ? &record->layers[1] : NULL);
    if (record) memcpy(record->head_inputs, state + ONE, sizeof record->head_inputs);
    strided head = {rule->weights + HEAD_WEIGHTS, 0, 1};
    multiply(1, HEAD_INPUTS, BLOCK, head, rows_at(state, ONE), output);
    if (rule->normalised) EACH_VECTOR(lane) v_store(output + lane, v_tanh(v_load(output + lane)));
}

static void step(const lstm_rule *rule, float *state, const float *gradients, float *parameters,
                 ptrdiff_t count) {
    for (ptrdiff_t first = 0; first < count; first += BLOCK, state += STATE_ROWS * BLOCK) {
        int used = count - first < BLOCK ? (int)(count - first) : BLOCK;
        lstm_row padded = {0}, output;
        memcpy(padded, gradients + first, used * sizeof(float));
        advance_block(rule, (lstm_row *)state, padded, output, NULL);
        for (int lane = 0; lane < used; lane++) parameters[first + lane] += rule->scale * output[lane];
    }
}
