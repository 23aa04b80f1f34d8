/* The meta-gradient, to which the model's gradients and the LSTM's features are constants. */

/* The loss's slopes that pass from one run of the LSTM to the one before. */
typedef struct {
    vec hidden[UNITS], cell[UNITS], log_factors[FACTORS];
} carried;

/* The way back through `weighted`: it adds to a row's sums, and to the hidden values' slopes. */
INLINE void back_through_row(const float *weights, float *sums, vec slope, const vec *hidden,
                             const vec *inputs, vec *of_hidden) {
    UNROLL for (int at = 0; at < INPUTS; at++) {
        float *sum = sums + at * LANES;
        v_store(sum, v_fma(slope, at < UNITS ? hidden[at] : inputs[at], v_load(sum)));
        if (at < UNITS) of_hidden[at] = v_fma(slope, v_set(weights[at]), of_hidden[at]);
    }
}

static void back_through_lstm(const float *weights, const record *seen, carried *of, float *sums) {
    for (int factor = 0, first = GATES * INPUTS; factor < FACTORS; factor++, first += INPUTS) {
        vec slope = v_mul(of->log_factors[factor], tanh_slope(seen->heads[factor]));
        back_through_row(weights + first, sums + first * LANES, slope, seen->hidden, seen->inputs,
                         of->hidden);
        of->log_factors[factor] = v_zero();
    }
    vec of_gates[GATES];
    for (int unit = 0; unit < UNITS; unit++) {
        const vec *gates = seen->gates + unit;
        vec squashed = seen->squashed_cell[unit], *slopes = of_gates + unit;
        vec cell = v_fma(v_mul(of->hidden[unit], gates[OUTPUT_GATE]), tanh_slope(squashed),
                         of->cell[unit]);
        slopes[INPUT_GATE] = v_mul(cell, gates[CANDIDATE]);
        slopes[FORGET_GATE] = v_mul(cell, seen->cell_before[unit]);
        slopes[CANDIDATE] = v_mul(cell, gates[INPUT_GATE]);
        slopes[OUTPUT_GATE] = v_mul(of->hidden[unit], squashed);
        of->cell[unit] = v_mul(cell, gates[FORGET_GATE]);
        of->hidden[unit] = v_zero();
    }
    for (int row = 0, first = 0; row < GATES; row++, first += INPUTS) {
        vec gate = seen->gates[row];
        vec slope = row / UNITS == CANDIDATE / UNITS ? tanh_slope(gate) : sigmoid_slope(gate);
        back_through_row(weights + first, sums + first * LANES, v_mul(of_gates[row], slope),
                         seen->inputs, seen->inputs, of->hidden);
    }
}

static void replay(const float *weights, const moment *moments, int steps, const float *parameters,
                   const float *gradients, const float *slopes, void *memory, float *sums) {
    float state[STATE_ROWS * LANES] = {0};
    record *tape = memory;
    for (int lane = 0; lane < LANES; lane += WIDTH) {
        vec parameter = v_load(parameters + lane), slope = v_load(slopes + lane);
        for (int at = 0; at < steps; at++)
            parameter = advance(weights, moments + at, state + lane,
                                v_load(gradients + at * LANES + lane), parameter, tape + at);
        carried of;
        memset(&of, 0, sizeof of);
        for (int at = steps - 1; at >= 0; at--) {
            const record *seen = tape + at;
            vec by_rate = v_mul(slope, seen->factors[0]), by_decay = v_mul(slope, seen->factors[1]);
            of.log_factors[0] = v_fma(by_rate, seen->direction, of.log_factors[0]);
            of.log_factors[1] = v_fma(by_decay, seen->parameter, of.log_factors[1]);
            slope = v_add(slope, by_decay);
            if (moments[at].runs_lstm) back_through_lstm(weights, seen, &of, sums + lane);
        }
    }
}

static void total(const float *sums, float *gradient) {
    for (int weight = 0; weight < WEIGHTS; weight++) gradient[weight] += sum_lanes(sums + weight * LANES);
}
