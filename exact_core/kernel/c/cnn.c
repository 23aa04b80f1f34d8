#include "cnn.h"

#include "cnn/convolve.h"
#include "cnn/nesterov.h"
#include "cnn/node.h"

static double multiply_add_burst(int rounds, float *sink) {
    enum { CHAINS = 12 };
    vec chain[CHAINS], factor = v_set(sink[0]), total = v_zero();
    UNROLL for (int i = 0; i < CHAINS; i++) chain[i] = v_set((float)i);
    for (int round = 0; round < rounds; round++) {
        UNROLL for (int i = 0; i < CHAINS; i++) chain[i] = v_fma(factor, factor, chain[i]);
    }
    UNROLL for (int i = 0; i < CHAINS; i++) total = v_add(total, chain[i]);
    v_store(sink, total);
    return (double)rounds * CHAINS * WIDTH;
}

const cnn_routines PATH_TABLE(cnn_routines) = {
    convolve, add_filter_gradient, end_sums, measure,           activate,
    drop,     deactivate,          nesterov, multiply_add_burst,
};
