/* The steps that work on each parameter alone. */
#ifndef EXACT_LAYERS_MOMENTUM_H
#define EXACT_LAYERS_MOMENTUM_H

#include "arrays.h"

/* What only decays would end as a subnormal, on which many CPUs are very slow. */
INLINE vec v_flush(vec a) { return v_if_less(v_abs(a), v_set(1e-15f), v_zero(), a); }

/* Moves the velocities, and returns Nesterov's direction. */
INLINE vec accelerate(float *velocities, const float *gradients, ptrdiff_t left, float momentum) {
    vec gradient = v_load_within(gradients, left);
    vec velocity = v_flush(v_scaled_add(v_load_within(velocities, left), momentum, gradient));
    v_store_within(velocities, left, velocity);
    return v_scaled_add(velocity, momentum, gradient);
}

INLINE void descend(float *parameters, ptrdiff_t left, float keep, float rate, vec direction) {
    vec kept = v_mul(v_load_within(parameters, left), v_set(keep));
    v_store_within(parameters, left, v_flush(v_scaled_add(direction, -rate, kept)));
}

INLINE float kept_share(descent rule) { return 1 - rule.rate * rule.decay; }

static void nesterov(float *parameters, float *velocities, const float *gradients, ptrdiff_t count,
                     descent rule) {
    for (ptrdiff_t i = 0; i < count; i += WIDTH)
        descend(parameters + i, count - i, kept_share(rule), rule.rate,
                accelerate(velocities + i, gradients + i, count - i, rule.momentum));
}

#endif
