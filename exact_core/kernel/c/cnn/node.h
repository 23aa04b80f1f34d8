/* Hidden nodes: batch norm, capped leaky ReLU and dropout.
 *
 * A sum over a map keeps LANES running sums, in memory order, and ends with `sum_lanes`.
 */
#include <math.h>

#include "plane.h"

#define LEAK 0.1f
#define CAP 5.5f
#define EPSILON 1e-7f

/* Runs the statement that follows for each vector of a map, in memory order: the vector is at
 * offset `at + part * WIDTH`, and `first_image` is the number of its group's first image. */
#define EACH_VECTOR(map, images)                                                              \
    for (size_t first_image = 0, start = 0; first_image < (size_t)images;                     \
         first_image += LANES, start += map.group_step)                                       \
        for (size_t at = start; at < start + pixels_of(map) * LANES; at += LANES)             \
            UNROLL for (int part = 0; part < PARTS; part++)
#define HERE (at + part * WIDTH)

INLINE size_t pixels_of(feature_map map) { return (size_t)map.height * map.width; }

static const uint32_t LANE_NUMBERS[LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/* Zero in the lanes past the last image. */
INLINE vec in_batch(vec value, size_t images_left, int part) {
    vec lane = u_to_float(u_load(LANE_NUMBERS + part * WIDTH));
    return v_if_less(lane, v_set((float)(int)images_left), value, v_zero());
}

INLINE void clear_sums(vec *sums) {
    UNROLL for (int part = 0; part < PARTS; part++) sums[part] = v_zero();
}

INLINE float total_of(const vec *sums) {
    float lanes[LANES];
    UNROLL for (int part = 0; part < PARTS; part++) v_store(lanes + part * WIDTH, sums[part]);
    return sum_lanes(lanes);
}

INLINE float values_in(feature_map map, int images) {
    return (float)((double)map.height * map.width * images);
}

INLINE float inverse_deviation(feature_map map) { return 1.0f / sqrtf(map.variance + EPSILON); }

INLINE vec normalised(const float *sum, float mean, float inverse) {
    return v_mul(v_sub(v_load(sum), v_set(mean)), v_set(inverse));
}

static void measure(feature_map *node, int images) {
    const feature_map map = *node;
    vec sums[PARTS];
    clear_sums(sums);
    EACH_VECTOR(map, images) sums[part] = v_add(sums[part], v_load(map.sum + HERE));
    const float mean = total_of(sums) / values_in(map, images);

    clear_sums(sums);
    EACH_VECTOR(map, images) {
        vec offset = v_sub(v_load(map.sum + HERE), v_set(mean));
        offset = in_batch(offset, images - first_image, part);
        sums[part] = v_fma(offset, offset, sums[part]);
    }
    node->mean = mean;
    node->variance = total_of(sums) / values_in(map, images);
}

static void activate(const feature_map *node, int images, const float *norm, float keep) {
    const feature_map map = *node;
    const float inverse = inverse_deviation(map);
    const vec scale = v_set(norm[0]), shift = v_set(norm[1]);
    EACH_VECTOR(map, images) {
        vec x = v_fma(normalised(map.sum + HERE, map.mean, inverse), scale, shift);
        x = v_if_less(x, v_zero(), v_mul(x, v_set(LEAK)), v_at_most(x, v_set(CAP)));
        v_store(map.value + HERE, in_batch(v_mul(x, v_set(keep)), images - first_image, part));
    }
}

/* A value's fate is a hash of the key and its place in the map. */
static void drop(const feature_map *node, int images, float rate, uint32_t key) {
    const feature_map map = *node;
    const vec threshold = v_set(rate * 16777216.0f);
    EACH_VECTOR(map, images) {
        uint32_t place = (uint32_t)(first_image * pixels_of(map) + at - start);
        uvec hash = u_add(u_load(LANE_NUMBERS + part * WIDTH), u_set(key + place));
        hash = u_mul(u_xor(hash, u_right(hash, 16)), u_set(0x21f0aaadu));
        hash = u_mul(u_xor(hash, u_right(hash, 15)), u_set(0x735a2d97u));
        vec draw = u_to_float(u_right(hash, 8));
        v_store(map.value + HERE, v_if_less(draw, threshold, v_zero(), v_load(map.value + HERE)));
    }
}

/* The slope is read off the value. A zero was dropped or lies past the batch, so it has none. */
INLINE vec through_activation(vec gradient, vec value) {
    vec uncapped = v_if_less(value, v_set(CAP), gradient, v_zero());
    return v_if_less(value, v_zero(), v_mul(gradient, v_set(LEAK)),
                     v_if_less(v_zero(), value, uncapped, v_zero()));
}

static void deactivate(const feature_map *node, int images, const float *norm,
                       float *norm_gradient) {
    const feature_map map = *node;
    const float inverse = inverse_deviation(map);
    vec scale_sums[PARTS], shift_sums[PARTS];
    clear_sums(scale_sums);
    clear_sums(shift_sums);
    EACH_VECTOR(map, images) {
        vec gradient = through_activation(v_load(map.gradient + HERE), v_load(map.value + HERE));
        vec x = normalised(map.sum + HERE, map.mean, inverse);
        scale_sums[part] = v_fma(gradient, x, scale_sums[part]);
        shift_sums[part] = v_add(shift_sums[part], gradient);
        v_store(map.gradient + HERE, gradient);
    }
    norm_gradient[0] = total_of(scale_sums);
    norm_gradient[1] = total_of(shift_sums);

    const vec via_variance = v_set(-norm_gradient[0] / values_in(map, images));
    const vec via_mean = v_set(norm_gradient[1] / values_in(map, images));
    const vec gain = v_set(norm[0] * inverse);
    EACH_VECTOR(map, images) {
        vec x = normalised(map.sum + HERE, map.mean, inverse);
        vec gradient = v_fma(x, via_variance, v_sub(v_load(map.gradient + HERE), via_mean));
        v_store(map.sum + HERE, in_batch(v_mul(gradient, gain), images - first_image, part));
    }
}
