/* One step of one vector of coordinates, whose state's rows lie LANES apart. */

#define ROW(row) (state + (row) * LANES)
#define EPSILON 1e-2f
/* No factor is farther from one than e to this power. */
#define REACH 4.0f

/* Decaying means would end as denormals, which are slow on some CPUs. */
INLINE vec running_mean(float *mean, vec value, float share) {
    vec next = v_fma(v_sub(value, v_load(mean)), v_set(share), v_load(mean));
    next = v_if_less(v_abs(next), v_set(1e-30f), v_zero(), next);
    v_store(mean, next);
    return next;
}

/* A row of weights times the inputs, of which the first are `hidden`. */
INLINE vec weighted(const float *weights, const vec *hidden, const vec *inputs) {
    vec sum = v_zero();
    UNROLL for (int at = 0; at < INPUTS; at++)
        sum = v_fma(v_set(weights[at]), at < UNITS ? hidden[at] : inputs[at], sum);
    return sum;
}

static void run_lstm(const float *weights, float *state, record *seen) {
    for (int row = 0; row < GATES; row++) {
        vec sum = weighted(weights + row * INPUTS, seen->inputs, seen->inputs);
        seen->gates[row] = row / UNITS == CANDIDATE / UNITS ? v_tanh(sum) : v_sigmoid(sum);
    }
    for (int unit = 0; unit < UNITS; unit++) {
        const vec *gates = seen->gates + unit;
        vec before = seen->cell_before[unit] = v_load(ROW(CELL + unit));
        vec cell = v_fma(gates[FORGET_GATE], before, v_mul(gates[INPUT_GATE], gates[CANDIDATE]));
        seen->squashed_cell[unit] = v_tanh(cell);
        seen->hidden[unit] = v_mul(gates[OUTPUT_GATE], seen->squashed_cell[unit]);
        v_store(ROW(CELL + unit), cell);
        v_store(ROW(HIDDEN + unit), seen->hidden[unit]);
    }
    for (int factor = 0; factor < FACTORS; factor++) {
        vec sum = weighted(weights + (GATES + factor) * INPUTS, seen->hidden, seen->inputs);
        seen->heads[factor] = v_tanh(v_mul(sum, v_set(1 / REACH)));
        v_store(ROW(RATE_FACTOR + factor), v_exp(v_mul(seen->heads[factor], v_set(REACH))));
    }
}

/* Returns the moved parameter. `seen` gets what the backward pass needs. */
INLINE vec advance(const float *weights, const moment *now, float *state, vec gradient,
                   vec parameter, record *seen) {
    vec mean = running_mean(ROW(MEAN), gradient, now->mean_share);
    vec square = running_mean(ROW(SQUARE), v_mul(gradient, gradient), now->square_share);
    vec size = v_add(v_sqrt(square), v_set(EPSILON)), nan_on_overflow = v_sub(square, square);
    vec direction = v_add(v_div(mean, size), nan_on_overflow);
    if (now->runs_lstm) {
        vec *features = seen->inputs + UNITS, three = v_set(3.0f);
        for (int unit = 0; unit < UNITS; unit++) seen->inputs[unit] = v_load(ROW(HIDDEN + unit));
        features[0] = v_fma(v_abs(direction), three, v_set(-1.0f));
        features[1] = v_mul(direction, v_div(gradient, size));
        features[2] = v_mul(v_mul(direction, three), v_tanh(parameter));
        features[3] = v_abs(parameter);
        features[4] = v_fma(v_log(size), v_set(0.5f), v_set(2.5f));
        for (int at = 0; at < CONTEXT; at++) features[FEATURES + at] = v_set(now->context[at]);
        run_lstm(weights, state, seen);
    }
    seen->parameter = parameter;
    seen->direction = direction;
    seen->factors[0] = v_mul(v_load(ROW(RATE_FACTOR)), v_set(-now->rate));
    seen->factors[1] = v_mul(v_load(ROW(DECAY_FACTOR)), v_set(-now->rate * now->decay));
    return v_fma(seen->factors[0], direction, v_fma(seen->factors[1], parameter, parameter));
}

static void step(const float *weights, const moment *now, float *state, const float *gradients,
                 float *parameters, ptrdiff_t count) {
    record unused;
    for (ptrdiff_t first = 0; first < count; first += LANES, state += STATE_ROWS * LANES) {
        size_t used = (count - first < LANES ? count - first : LANES) * sizeof(float);
        float slopes[LANES] = {0}, values[LANES] = {0};
        memcpy(slopes, gradients + first, used);
        memcpy(values, parameters + first, used);
        for (int lane = 0; lane < LANES; lane += WIDTH)
            v_store(values + lane, advance(weights, now, state + lane, v_load(slopes + lane),
                                           v_load(values + lane), &unused));
        memcpy(parameters + first, values, used);
    }
}
