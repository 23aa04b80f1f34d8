/* The paper's update rule: Nesterov momentum, then weight decay. */
#include "../vector.h"

#define WEIGHT_LIMIT 50.0f
#define NEGLIGIBLE 1e-20f

/* Decaying values would end as subnormals, on which many CPUs are a hundred times slower. */
INLINE vec unless_negligible(vec a) { return v_if_less(v_abs(a), v_set(NEGLIGIBLE), v_zero(), a); }

INLINE void nesterov_vector(float *weights, float *velocities, const float *gradients,
                            nesterov_settings settings) {
    vec momentum = v_set(settings.momentum), before = v_load(velocities);
    vec velocity = v_sub(v_mul(momentum, before), v_mul(v_set(settings.rate), v_load(gradients)));
    vec weight = v_add(v_load(weights), v_fma(momentum, v_sub(velocity, before), velocity));
    weight = v_fma(weight, v_set(-settings.decay), weight);

    velocity = v_if_less(v_set(WEIGHT_LIMIT), v_abs(weight), v_zero(), velocity);
    weight = v_at_least(v_at_most(weight, v_set(WEIGHT_LIMIT)), v_set(-WEIGHT_LIMIT));
    v_store(velocities, unless_negligible(velocity));
    v_store(weights, unless_negligible(weight));
}

static void nesterov(float *weights, float *velocities, const float *gradients, size_t count,
                     nesterov_settings settings) {
    size_t at = 0;
    for (; at + WIDTH <= count; at += WIDTH) {
        nesterov_vector(weights + at, velocities + at, gradients + at, settings);
    }
    float weight[WIDTH] = {0}, velocity[WIDTH] = {0}, gradient[WIDTH] = {0};
    size_t rest = (count - at) * sizeof(float);
    memcpy(weight, weights + at, rest);
    memcpy(velocity, velocities + at, rest);
    memcpy(gradient, gradients + at, rest);
    nesterov_vector(weight, velocity, gradient, settings);
    memcpy(weights + at, weight, rest);
    memcpy(velocities + at, velocity, rest);
}
