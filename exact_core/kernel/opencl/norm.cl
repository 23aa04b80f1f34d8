/* Batch norm and biases. `partials` are two sums for each block of pixels: [block][2][map]. */

enum { BLOCK_PIXELS = 256 };

KERNEL sum_moments(int count, layer l, int pixels, IN(float) sums, OUT(float) partials) {
    FOR_EACH(item);
    int block = item / l.maps, map = item % l.maps, stop = min(pixels, (block + 1) * BLOCK_PIXELS);
    float first = sums[map], plain = 0.0f, squared = 0.0f;
    for (int pixel = block * BLOCK_PIXELS; pixel < stop; pixel++) {
        float distance = sums[pixel * l.maps + map] - first;
        plain += distance;
        squared = fma(distance, distance, squared);
    }
    partials[2 * block * l.maps + map] = plain;
    partials[(2 * block + 1) * l.maps + map] = squared;
}

KERNEL sum_gradients(int count, layer l, int pixels, IN(float) sums, IN(float) gradients,
                     IN(float) norm, OUT(float) partials) {
    FOR_EACH(item);
    int block = item / l.maps, map = item % l.maps, stop = min(pixels, (block + 1) * BLOCK_PIXELS);
    float plain = 0.0f, weighted = 0.0f;
    for (int at = block * BLOCK_PIXELS * l.maps + map; at < stop * l.maps; at += l.maps) {
        float gradient = passed_gradient(l, norm, map, sums[at], gradients[at]);
        plain += gradient;
        weighted = fma(gradient, sums[at] - OF_MAP(MEAN), weighted);
    }
    partials[2 * block * l.maps + map] = plain;
    partials[(2 * block + 1) * l.maps + map] = weighted;
}

INLINE double joined(layer l, int pixels, READ(float) partials, int which, int map) {
    double total = 0;
    for (int block = 0; block * BLOCK_PIXELS < pixels; block++)
        total += partials[(2 * block + which) * l.maps + map];
    return total;
}

INLINE void normalise_with(layer l, int map, READ(float) parameters, float mean, float variance,
                           GLOBAL float *norm) {
    OF_MAP(MEAN) = mean;
    OF_MAP(INVERSE_DEVIATION) = (float)(1 / sqrt(variance + 1e-5));
    OF_MAP(SCALE) = parameters[l.parameters + map] * OF_MAP(INVERSE_DEVIATION);
    OF_MAP(SHIFT) = parameters[l.parameters + l.maps + map] - mean * OF_MAP(SCALE);
}

KERNEL adopt_moments(int count, layer l, int pixels, IN(batch_settings) settings, IN(float) sums,
                     IN(float) partials, IN(float) parameters, OUT(float) statistics,
                     OUT(float) norm) {
    FOR_EACH(map);
    double distance = joined(l, pixels, partials, 0, map) / pixels;
    double spread = joined(l, pixels, partials, 1, map) / pixels - distance * distance;
    float mean = (float)(sums[map] + distance), variance = spread < 0 ? 0.0f : (float)spread;
    normalise_with(l, map, parameters, mean, variance, norm);
    float alpha = (float)settings->alpha;
    statistics += l.statistics + map;
    statistics[0] = alpha * mean + (1 - alpha) * statistics[0];
    statistics[l.maps] = alpha * variance + (1 - alpha) * statistics[l.maps];
}

KERNEL adopt_parameters(int count, layer l, IN(float) parameters, IN(float) statistics,
                        OUT(float) norm) {
    FOR_EACH(map);
    int at = l.statistics + map;
    if (l.norm == NORM_BATCH)
        normalise_with(l, map, parameters, statistics[at], statistics[at + l.maps], norm);
    else
        OF_MAP(SHIFT) = parameters[l.parameters + map];
}

KERNEL join_gradients(int count, layer l, int pixels, IN(float) partials, OUT(float) norm,
                      OUT(float) parameter_gradients) {
    FOR_EACH(map);
    double of_shift = joined(l, pixels, partials, 0, map);
    parameter_gradients += l.parameters + map;
    if (l.norm == NORM_BIAS) {
        parameter_gradients[0] = (float)of_shift;
        return;
    }
    double of_scale = joined(l, pixels, partials, 1, map) * OF_MAP(INVERSE_DEVIATION);
    double share = -(double)OF_MAP(SCALE) / pixels;
    parameter_gradients[0] = (float)of_scale;
    parameter_gradients[l.maps] = (float)of_shift;
    OF_MAP(SLOPE) = (float)(share * of_scale * OF_MAP(INVERSE_DEVIATION));
    OF_MAP(OFFSET) = (float)(share * of_shift);
}
