/* Direct and depthwise convolutions, and pools.
 *
 * Each position of the window has a row in the two blocks: `windows` is [row][tap][map] of the
 * source, and `outputs` [row][map] of the target. Packed filters are [tap][in][out]. */

INLINE int tap_count(edge_plan plan) { return plan.window_height * plan.window_width; }
INLINE int cell_positions(edge_plan plan) { return plan.cell_height * plan.cell_width; }
INLINE float share_in_mean(edge_plan plan) { return (float)(1.0 / tap_count(plan)); }

/* The value under one tap of the window at a position. */
#define UNDER_TAP(at, tap_y, tap_x, outside)                                    \
    padded_value(plan, source, sums, norm, at.image,                            \
                 at.y * plan.stride_down + (tap_y) * plan.dilation_down,        \
                 at.x * plan.stride_across + (tap_x) * plan.dilation_across, at.map, outside)

#define FOR_TAPS(y, x, tap)                                 \
    for (int y = 0, tap = 0; y < plan.window_height; y++)   \
        for (int x = 0; x < plan.window_width; x++, tap++)

KERNEL pack_filters(int count, edge_plan plan, int ins, int outs, int start, IN(float) parameters,
                    OUT(float) packed) {
    FOR_EACH(item);
    int out = item % outs, in = item / outs % ins, tap = item / outs / ins;
    packed[item] = parameters[start + (out * ins + in) * tap_count(plan) + tap];
}

KERNEL gather_windows(int count, edge_plan plan, layer source, IN(float) sums, IN(float) norm,
                      OUT(float) windows) {
    FOR_EACH(item);
    int row = item / source.maps, within = row % cell_positions(plan);
    place at = place_of(row / cell_positions(plan), plan.cell_rows, plan.cell_columns, 1);
    at.y = at.y * plan.cell_height + within / plan.cell_width;
    at.x = at.x * plan.cell_width + within % plan.cell_width;
    at.map = item % source.maps;
    windows += row * tap_count(plan) * source.maps + at.map;
    FOR_TAPS(y, x, tap) windows[tap * source.maps] = UNDER_TAP(at, y, x, 0.0f);
}

KERNEL deliver_outputs(int count, edge_plan plan, layer target, IN(float) outputs, OUT(float) sums,
                       OUT(int) winners) {
    FOR_EACH(item);
    outputs += item / target.maps * cell_positions(plan) * target.maps + item % target.maps;
    largest best = {0.0f, 0};
    for (int i = 0; i < cell_positions(plan); i++) best = larger(best, outputs[i * target.maps], i);
    if (plan.halved) winners[item] = best.winner;
    contribute(sums + item, best.value, plan.first_in);
}

KERNEL convolve_depthwise(int count, edge_plan plan, layer source, IN(float) sums, IN(float) norm,
                          IN(float) packed, OUT(float) target_sums) {
    FOR_EACH(item);
    const place at = place_of(item, plan.cell_rows, plan.cell_columns, source.maps);
    float sum = 0.0f;
    FOR_TAPS(y, x, tap)
        sum = fma(UNDER_TAP(at, y, x, 0.0f), packed[tap * source.maps + at.map], sum);
    contribute(target_sums + item, sum, plan.first_in);
}

KERNEL pool(int count, edge_plan plan, layer source, IN(float) sums, IN(float) norm,
            OUT(float) target_sums, OUT(int) winners) {
    FOR_EACH(item);
    const place at = place_of(item, plan.cell_rows, plan.cell_columns, source.maps);
    if (plan.method == METHOD_MAX) {
        largest best = {0.0f, 0};
        FOR_TAPS(y, x, tap) best = larger(best, UNDER_TAP(at, y, x, -INFINITY), tap);
        winners[item] = best.winner;
        contribute(target_sums + item, best.value, plan.first_in);
    } else {
        float sum = -0.0f; /* Adding to this changes no number, not even the sign of a zero. */
        FOR_TAPS(y, x, tap) sum += UNDER_TAP(at, y, x, 0.0f);
        contribute(target_sums + item, sum * share_in_mean(plan), plan.first_in);
    }
}

/* Sets `outputs` to their gradients. */
KERNEL collect_outputs(int count, edge_plan plan, layer target, IN(float) sums, IN(float) gradients,
                       IN(float) norm, IN(int) winners, OUT(float) outputs) {
    FOR_EACH(item);
    int map = item % target.maps, winner = plan.halved ? winners[item] : 0;
    float gradient = sum_gradient(target, norm, map, sums[item], gradients[item]);
    if (plan.method == METHOD_MEAN) gradient *= share_in_mean(plan);
    outputs += item / target.maps * cell_positions(plan) * target.maps + map;
    for (int i = 0; i < cell_positions(plan); i++)
        outputs[i * target.maps] = i == winner ? gradient : 0.0f;
}

/* Which of `count` things, a `step` apart, lies at this distance from the first; or -1. */
INLINE int number_at(int distance, int step, int count) {
    int number = step == 1 ? distance : distance / step;
    return distance >= 0 && number < count && number * step == distance ? number : -1;
}

/* The first position along an axis whose window can reach a padded pixel. */
INLINE int first_position(int pixel, int taps, int dilation, int stride) {
    return max(pixel - (taps - 1) * dilation + stride - 1, 0) / stride;
}

/* Each value adds up its `shares` in the windows that it is in, in the order of their rows. */
KERNEL scatter_windows(int count, edge_plan plan, layer source, int row_step, int tap_step,
                       IN(float) shares, IN(int) winners, OUT(float) gradients) {
    FOR_EACH(item);
    const place at = place_of(item, source.height, source.width, source.maps);
    int y = at.y + plan.padding_down, x = at.x + plan.padding_across;
    int top = first_position(y, plan.window_height, plan.dilation_down, plan.stride_down);
    int left = first_position(x, plan.window_width, plan.dilation_across, plan.stride_across);
    int bottom = min(y / plan.stride_down / plan.cell_height, plan.cell_rows - 1);
    int right = min(x / plan.stride_across / plan.cell_width, plan.cell_columns - 1);
    top /= plan.cell_height, left /= plan.cell_width;
    float total = 0.0f;
    for (int down = top; down <= bottom; down++)
        for (int across = left; across <= right; across++) {
            int cell = (at.image * plan.cell_rows + down) * plan.cell_columns + across;
            int row = cell * cell_positions(plan);
            for (int i = down * plan.cell_height; i < (down + 1) * plan.cell_height; i++)
                for (int j = across * plan.cell_width; j < (across + 1) * plan.cell_width;
                     j++, row++) {
                    int tap_y = number_at(y - i * plan.stride_down, plan.dilation_down,
                                          plan.window_height);
                    int tap_x = number_at(x - j * plan.stride_across, plan.dilation_across,
                                          plan.window_width);
                    int tap = tap_y * plan.window_width + tap_x, own = row * row_step + at.map;
                    if (tap_y < 0 || tap_x < 0) continue;
                    if (plan.method != METHOD_MAX || winners[own] == tap)
                        total += shares[own + tap * tap_step];
                }
        }
    contribute(gradients + item, total, plan.first_out);
}

KERNEL scatter_depthwise(int count, edge_plan plan, layer source, IN(float) outputs,
                         IN(float) packed, OUT(float) gradients) {
    FOR_EACH(item);
    const place at = place_of(item, source.height, source.width, source.maps);
    float total = 0.0f;
    FOR_TAPS(y, x, tap) {
        int down = number_at(at.y + plan.padding_down - y * plan.dilation_down, plan.stride_down,
                             plan.cell_rows);
        int across = number_at(at.x + plan.padding_across - x * plan.dilation_across,
                               plan.stride_across, plan.cell_columns);
        int row = (at.image * plan.cell_rows + down) * plan.cell_columns + across;
        if (down < 0 || across < 0) continue;
        total = fma(outputs[row * source.maps + at.map], packed[tap * source.maps + at.map], total);
    }
    contribute(gradients + item, total, plan.first_out);
}

/* Sets the filters' gradient from each part of the batch, [part][tap][map]. */
KERNEL correlate_depthwise(int count, edge_plan plan, layer source, int images, IN(float) sums,
                           IN(float) norm, IN(float) outputs, OUT(float) partials) {
    FOR_EACH(item);
    const place tap = place_of(item, plan.window_height, plan.window_width, source.maps);
    place at = {tap.image * plan.part_images, 0, 0, tap.map};
    int stop = min(images, at.image + plan.part_images);
    int output = at.image * plan.cell_rows * plan.cell_columns * source.maps + at.map;
    float total = 0.0f;
    for (; at.image < stop; at.image++)
        for (at.y = 0; at.y < plan.cell_rows; at.y++)
            for (at.x = 0; at.x < plan.cell_columns; at.x++, output += source.maps)
                total = fma(UNDER_TAP(at, tap.y, tap.x, 0.0f), outputs[output], total);
    partials[item] = total;
}

/* Adds up `partials`, which are packed like the filters, part after part. */
KERNEL join_parts(int count, edge_plan plan, int ins, int outs, int start, int parts,
                  IN(float) partials, OUT(float) parameter_gradients) {
    FOR_EACH(item);
    int out = item % outs, in = item / outs % ins, tap = item / outs / ins;
    float total = partials[item];
    for (int part = 1; part < parts; part++) total += partials[part * count + item];
    parameter_gradients[start + (out * ins + in) * tap_count(plan) + tap] = total;
}
