/* A convolution's fused max pool, which keeps the first largest of two or four sums. */
#ifndef EXACT_LAYERS_HALVING_H
#define EXACT_LAYERS_HALVING_H

#include "arrays.h"

INLINE void deliver_largest(int count, const vec sums[], float *to, float *winners, int first) {
    vec best = sums[0], winner = v_zero();
    UNROLL for (int i = 1; i < count; i++) {
        winner = v_at_least(winner, v_if_less(best, sums[i], v_set((float)i), v_zero()));
        best = v_at_least(best, sums[i]);
    }
    v_store(winners, winner);
    v_contribute(to, best, first);
}

INLINE void collect_largest(int count, vec gradients[], const float *from, const float *winners) {
    vec gradient = v_load(from), winner = v_load(winners);
    UNROLL for (int i = 0; i < count; i++) gradients[i] = v_if_place(winner, i, gradient);
}

#endif
