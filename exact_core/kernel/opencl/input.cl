/* The input layer: a batch's bytes, augmented. */

enum { UNSTRETCHED = 256, BETWEEN = 2 * UNSTRETCHED };

/* As in c/layers.h. */
typedef struct {
    int64 origin, row_step, column_step, down, right;
    int64 erase_top, erase_bottom, erase_left, erase_right, row_pace, column_pace;
    float gain, contrast;
    int64 partner;
    float partner_share;
} placement;

INLINE int reflected(int at, int length) {
    if (at >= 0 && at < length) return at;
    if (length == 1) return 0;
    int period = 2 * length - 2;
    at = (at % period + period) % period;
    return at < length ? at : period - at;
}

/* Two stored pixels along one axis, and the shown pixel's way from the first to the second. */
typedef struct {
    int first, second, ahead;
} neighbours;

INLINE neighbours around(int shown, int length, int pace, int step) {
    int at = (length - 1) * UNSTRETCHED + (2 * shown - (length - 1)) * pace;
    int ahead = at & (BETWEEN - 1), first = (at - ahead) / BETWEEN;
    neighbours pair = {reflected(first, length) * step, reflected(first + 1, length) * step, ahead};
    return pair;
}

INLINE int across_row(READ(unsigned char) row, neighbours x) {
    return row[x.first] * (BETWEEN - x.ahead) + row[x.second] * x.ahead;
}

/* `scales` has a factor and a shift for each channel. */
INLINE float drawn(layer l, READ(unsigned char) pixels, READ(float) scales, placement image,
                   place at) {
    neighbours y = around(at.y - image.down, l.height, image.row_pace, image.row_step);
    neighbours x = around(at.x - image.right, l.width, image.column_pace, image.column_step);
    pixels += image.origin + at.map * l.height * l.width;
    int sum = across_row(pixels + y.first, x) * (BETWEEN - y.ahead) +
              across_row(pixels + y.second, x) * y.ahead;
    float level = (float)sum * (1.0f / (BETWEEN * BETWEEN));
    return level * (image.gain * scales[2 * at.map] * image.contrast) +
           scales[2 * at.map + 1] * image.contrast;
}

KERNEL draw_images(int count, layer l, IN(unsigned char) pixels, IN(float) scales,
                   IN(placement) batch, OUT(float) sums) {
    FOR_EACH(item);
    const place at = place_of(item, l.height, l.width, l.maps);
    const placement image = batch[at.image];
    float value = drawn(l, pixels, scales, image, at);
    if (image.partner_share > 0.0f)
        value += image.partner_share * (drawn(l, pixels, scales, batch[image.partner], at) - value);
    int is_erased = image.erase_top <= at.y && at.y < image.erase_bottom &&
                    image.erase_left <= at.x && at.x < image.erase_right;
    sums[item] = is_erased ? 0.0f : value;
}
