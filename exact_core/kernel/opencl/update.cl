/* Muon and Nesterov momentum, over all of a network's parameters at once. */

enum { CHAINS = 16 };

typedef struct {
    float rate, momentum, decay;
} descent;

/* What Muon has measured of one matrix. */
typedef struct {
    float chains[CHAINS], shrink, keep;
} measures;

INLINE float flushed(float a) { return fabs(a) < 1e-15f ? 0.0f : a; }
INLINE float kept_share(descent rule) { return 1 - rule.rate * rule.decay; }

INLINE int span_of_parameter(READ(span) spans, int item) {
    int number = 0;
    while (item >= spans[number].stop) number++;
    return number;
}

INLINE int span_of_square(READ(span) spans, int item) {
    int number = 0;
    while (item >= spans[number].square + spans[number].side * spans[number].side) number++;
    return number;
}

KERNEL accelerate(int count, IN(span) spans, IN(descent) rules, IN(float) gradients,
                  OUT(float) velocities, OUT(float) directions) {
    FOR_EACH(item);
    int rule = spans[span_of_parameter(spans, item)].rule;
    if (rule == RULE_FROZEN) return;
    velocities[item] = flushed(fma(velocities[item], rules[rule].momentum, gradients[item]));
    directions[item] = fma(velocities[item], rules[rule].momentum, gradients[item]);
}

KERNEL sum_squares(int count, IN(span) spans, IN(float) parameters, OUT(measures) all) {
    FOR_EACH(item);
    const span own = spans[item / CHAINS];
    float total = 0.0f;
    for (int i = own.start + item % CHAINS; own.side && i < own.stop; i += CHAINS)
        total = fma(parameters[i], parameters[i], total);
    all[item / CHAINS].chains[item % CHAINS] = total;
}

KERNEL measure_matrices(int count, int renormalise, IN(span) spans, IN(descent) rules,
                        IN(float) grams, OUT(measures) all) {
    FOR_EACH(item);
    const span own = spans[item];
    measures found = all[item];
    double trace = 0;
    for (int i = 0; i < own.side; i++) trace += grams[own.square + i * own.side + i];
    found.shrink = (float)(1 / (sqrt(trace) + 1e-7));
    for (int distance = CHAINS / 2; distance > 0; distance /= 2)
        for (int i = 0; i < distance; i++) found.chains[i] += found.chains[i + distance];
    float squares = found.chains[0];
    found.keep = squares > 0 ? (float)sqrt((double)own.rows / squares) : 1.0f;
    if (!renormalise) found.keep = kept_share(rules[RULE_MUON]);
    all[item] = found;
}

KERNEL shrink_grams(int count, IN(span) spans, IN(measures) all, OUT(float) grams) {
    FOR_EACH(item);
    float shrink = all[span_of_square(spans, item)].shrink;
    grams[item] = flushed(grams[item] * (shrink * shrink));
}

/* `steps` come as the squares of `grams`. */
KERNEL finish_polynomials(int count, IN(span) spans, IN(float) grams, OUT(float) steps) {
    FOR_EACH(item);
    const span own = spans[span_of_square(spans, item)];
    float value = fma(steps[item], 2.0315f, grams[item] * -4.775f);
    steps[item] = (item - own.square) % (own.side + 1) == 0 ? value + 3.4445f : value;
}

KERNEL descend(int count, IN(span) spans, IN(descent) rules, IN(measures) all, IN(float) directions,
               IN(float) orthogonal, OUT(float) parameters) {
    FOR_EACH(item);
    int number = span_of_parameter(spans, item), rule = spans[number].rule;
    if (rule == RULE_FROZEN) return;
    float rate = rules[rule].rate, keep = kept_share(rules[rule]), direction = directions[item];
    if (rule == RULE_MUON)
        rate *= all[number].shrink, keep = all[number].keep, direction = orthogonal[item];
    parameters[item] = flushed(fma(direction, -rate, parameters[item] * keep));
}

/* Gives `count` numbers that are all finite just if the parameters and statistics are. */
KERNEL sift(int count, int parameter_count, int statistic_count, IN(float) parameters,
            IN(float) statistics, OUT(float) sifted) {
    FOR_EACH(item);
    float found = 0.0f;
    for (int i = item; i < parameter_count; i += count) found += parameters[i] * 0.0f;
    for (int i = item; i < statistic_count; i += count) found += statistics[i] * 0.0f;
    sifted[item] = found;
}
