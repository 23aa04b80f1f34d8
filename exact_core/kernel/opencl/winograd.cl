/* Winograd's convolution, with the CPU's own transforms.
 *
 * The blocks are [point][cell][map], and packed filters [point][in][out]. A work-item transforms
 * one cell of one map, or one filter, so `count` is also the step from one point to the next. */

#define POINT(block) block[(y * SPAN + x) * count + item]

KERNEL pack_points(int count, edge_plan plan, int ins, int outs, int start, IN(float) parameters,
                   OUT(float) packed) {
    FOR_EACH(item);
    parameters += start + (item % outs * ins + item / outs) * TAPS * TAPS;
    TRANSFORM(taps_to_points, TAPS, SPAN, parameters[y * TAPS + x], POINT(packed) = value);
}

KERNEL gather_points(int count, edge_plan plan, layer source, IN(float) sums, IN(float) norm,
                     OUT(float) points) {
    FOR_EACH(item);
    const place cell = place_of(item, plan.cell_rows, plan.cell_columns, source.maps);
    TRANSFORM(pixels_to_points, SPAN, SPAN,
              padded_value(plan, source, sums, norm, cell.image, cell.y * CELL + y,
                           cell.x * CELL + x, cell.map, 0.0f),
              POINT(points) = value);
}

/* Goes over the target's pixels that a cell gives, if they are `side` each way. */
#define FOR_PIXELS(side)                                                               \
    UNROLL for (int y = 0; y < side; y++) UNROLL for (int x = 0; x < side; x++)        \
        if (cell.y * side + y < target.height && cell.x * side + x < target.width)
#define PIXEL(side) index_of(target, cell.image, cell.y * side + y, cell.x * side + x, cell.map)

KERNEL deliver_points(int count, edge_plan plan, layer target, IN(float) points, OUT(float) sums,
                      OUT(int) winners) {
    FOR_EACH(item);
    const place cell = place_of(item, plan.cell_rows, plan.cell_columns, target.maps);
    float outputs[CELL][CELL];
    TRANSFORM(points_to_outputs, SPAN, CELL, POINT(points), outputs[y][x] = value);
    if (!plan.halved) {
        FOR_PIXELS(CELL) contribute(sums + PIXEL(CELL), outputs[y][x], plan.first_in);
        return;
    }
    FOR_PIXELS(2) {
        largest best = {0.0f, 0};
        UNROLL for (int i = 0; i < 4; i++)
            best = larger(best, outputs[2 * y + i / 2][2 * x + i % 2], i);
        winners[PIXEL(2)] = best.winner;
        contribute(sums + PIXEL(2), best.value, plan.first_in);
    }
}

KERNEL collect_points(int count, edge_plan plan, layer target, IN(float) sums, IN(float) gradients,
                      IN(float) norm, IN(int) winners, OUT(float) points) {
    FOR_EACH(item);
    const place cell = place_of(item, plan.cell_rows, plan.cell_columns, target.maps);
    float outputs[CELL][CELL] = {{0.0f}};
    if (!plan.halved) {
        FOR_PIXELS(CELL) outputs[y][x] =
            sum_gradient(target, norm, cell.map, sums[PIXEL(CELL)], gradients[PIXEL(CELL)]);
    } else {
        FOR_PIXELS(2) {
            int at = PIXEL(2);
            float gradient = sum_gradient(target, norm, cell.map, sums[at], gradients[at]);
            UNROLL for (int i = 0; i < 4; i++)
                outputs[2 * y + i / 2][2 * x + i % 2] = i == winners[at] ? gradient : 0.0f;
        }
    }
    TRANSFORM(outputs_to_points, CELL, SPAN, outputs[y][x], POINT(points) = value);
}

/* Turns the points' gradients into those of each cell's 6x6 pixels, for `scatter_windows`. */
KERNEL spread_points(int count, OUT(float) points) {
    FOR_EACH(item);
    TRANSFORM(points_to_pixels, SPAN, SPAN, POINT(points), POINT(points) = value);
}

KERNEL join_points(int count, edge_plan plan, int ins, int outs, int start, int parts,
                   IN(float) partials, OUT(float) parameter_gradients) {
    FOR_EACH(item);
    float totals[TAPS][TAPS];
    for (int part = 0; part < parts; part++, partials += POINTS * count)
        TRANSFORM(points_to_taps, SPAN, TAPS, POINT(partials),
                  totals[y][x] = part ? totals[y][x] + value : value);
    parameter_gradients += start + (item % outs * ins + item / outs) * TAPS * TAPS;
    UNROLL for (int tap = 0; tap < TAPS * TAPS; tap++)
        parameter_gradients[tap] = totals[tap / TAPS][tap % TAPS];
}
