/* From the last layer to answers, losses and gradients, in double precision. */

/* As in elementary.pyx, since libraries differ in the last bit. */
#define LN2_HIGH 0.6931471803691238
#define LN2_LOW 1.9082149292705877e-10

INLINE double exact_exp(double x) {
    if (!(-700 <= x && x <= 700)) return x < 0 ? 0 : x * INFINITY;
    int twos = (int)(x * 1.4426950408889634 + (x > 0 ? 0.5 : -0.5));
    double rest = (x - twos * LN2_HIGH) - twos * LN2_LOW, series = 1;
    for (int term = 13; term > 0; term--) series = 1 + series * (rest / term);
    return ldexp(series, twos);
}

/* For numbers from 1 on, and NaN. */
INLINE double exact_log(double x) {
    if (!(x < INFINITY)) return x;
    int twos;
    double fraction = frexp(x, &twos), series = 0;
    if (fraction < 0.7071067811865476) fraction *= 2, twos--;
    double ratio = (fraction - 1) / (fraction + 1);
    for (int odd = 23; odd > 0; odd -= 2) series = series * (ratio * ratio) + 1.0 / odd;
    return twos * LN2_HIGH + (2 * ratio * series + twos * LN2_LOW);
}

KERNEL read_logits(int count, layer l, int second_view, IN(float) sums, IN(float) norm,
                   OUT(float) logits) {
    FOR_EACH(item);
    int map = item % l.maps;
    float logit = sums[item] * OF_MAP(SCALE) + OF_MAP(SHIFT);
    logits[item] = second_view ? (logits[item] + logit) * 0.5f : logit;
}

/* The host adds these up, image after image. */
typedef struct {
    double loss, mixed_loss, correct;
} outcome;

INLINE float logit_gradient(double error, int batch_size) {
    return (float)((-1e-12 < error && error < 1e-12 ? 0 : error) / batch_size);
}

/* Each loss has a work-item for each image. `scales` are each output's mean and deviation. */
#define LOSS(name)                                                                              \
    KERNEL name(int count, int outputs, int batch_size, IN(batch_settings) settings,            \
                IN(placement) batch, IN(double) truths, IN(double) scales, IN(float) logits,    \
                OUT(float) answers, OUT(float) gradients, OUT(outcome) outcomes)

LOSS(classes_loss) {
    FOR_EACH(image);
    logits += image * outputs, answers += image * outputs, gradients += image * outputs;
    int label = (int)truths[image], other = (int)truths[batch[image].partner];
    double smoothing = settings->smoothing, share = (1 - smoothing) * batch[image].partner_share;
    largest best = {0.0f, 0};
    for (int output = 0; output < outputs; output++) best = larger(best, logits[output], output);
    double top = best.value, total = 0, gaps = 0;
    for (int output = 0; output < outputs; output++) {
        total += exact_exp(logits[output] - top);
        gaps += top - logits[output];
    }
    for (int output = 0; output < outputs; output++) {
        double probability = exact_exp(logits[output] - top) / total;
        double error = probability - smoothing / outputs;
        if (output == label) error -= 1 - smoothing - share;
        if (output == other) error -= share;
        answers[output] = (float)probability;
        gradients[output] = logit_gradient(error, batch_size);
    }
    outcome own = {
        exact_log(total) + ((1 - smoothing) * (top - logits[label]) + smoothing * (gaps / outputs)),
        share != 0 ? share * ((double)logits[label] - logits[other]) : 0,
        (double)(best.winner == label),
    };
    outcomes[image] = own;
}

/* NaN for a gap. */
INLINE double mixed_target(READ(double) truths, int outputs, int image, placement own, int output) {
    double target = truths[image * outputs + output];
    double other = truths[own.partner * outputs + output];
    return other == other ? target + own.partner_share * (other - target) : target;
}

LOSS(regression_loss) {
    FOR_EACH(image);
    double total = 0;
    int known = 0;
    for (int output = 0, at = image * outputs; output < outputs; output++, at++) {
        double mean = scales[2 * output], deviation = scales[2 * output + 1];
        double answer = logits[at] / 8.0, error = 0;
        if (truths[at] == truths[at]) {
            double target = mixed_target(truths, outputs, image, batch[image], output);
            error = answer - (target - mean) / deviation;
            total += error * error, known++;
        }
        answers[at] = (float)(mean + deviation * answer);
        gradients[at] = logit_gradient((error < -2 ? -2 : error > 2 ? 2 : error) / 8, batch_size);
    }
    outcome own = {total / max(known, 1), 0, 0};
    outcomes[image] = own;
}

LOSS(multilabel_loss) {
    FOR_EACH(image);
    double total = 0;
    int known = 0, is_right = 1;
    for (int output = 0, at = image * outputs; output < outputs; output++, at++) {
        int is_negative = logits[at] < 0;
        double size = is_negative ? -logits[at] : logits[at], odds = exact_exp(-size);
        double answer = (is_negative ? odds : 1) / (1 + odds), error = 0;
        if (truths[at] == truths[at]) {
            double target = mixed_target(truths, outputs, image, batch[image], output);
            target += settings->smoothing * (0.5 - target);
            error = answer - target;
            total += exact_log(1 + odds) + size * (is_negative ? target : 1 - target), known++;
            is_right &= (logits[at] > 0) == (truths[at] > 0.5);
        }
        answers[at] = (float)answer;
        gradients[at] = logit_gradient(error, batch_size);
    }
    outcome own = {total / max(known, 1), 0, (double)is_right};
    outcomes[image] = own;
}
