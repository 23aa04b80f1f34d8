#include "perceptron.h"

#include "vector/functions.h"
#include "vector/matrix.h"

#define EACH_VECTOR(at, count) for (ptrdiff_t at = 0; at < (count); at += WIDTH)

static void product(int rows, int inner, int columns, const float *left, ptrdiff_t row_stride,
                    ptrdiff_t inner_stride, const float *right, float *out) {
    strided matrix = {left, row_stride, inner_stride};
    multiply(rows, inner, columns, matrix, right, out);
}

static void activate(int rectified, float *values, ptrdiff_t count) {
    EACH_VECTOR(at, count) {
        vec sum = v_load(values + at);
        v_store(values + at, rectified ? v_at_least(sum, v_zero()) : v_sigmoid(sum));
    }
}

static void back_through(int rectified, const float *values, float *slopes, ptrdiff_t count) {
    EACH_VECTOR(at, count) {
        vec value = v_load(values + at), slope = v_load(slopes + at);
        v_store(slopes + at, rectified ? v_if_less(v_zero(), value, slope, v_zero())
                                       : v_mul(slope, sigmoid_slope(value)));
    }
}

static void exponentials(float *values, ptrdiff_t count) {
    EACH_VECTOR(at, count) v_store(values + at, v_exp(v_load(values + at)));
}

static void logarithms(float *values, ptrdiff_t count) {
    EACH_VECTOR(at, count) v_store(values + at, v_log(v_load(values + at)));
}

const perceptron_routines PATH_TABLE(perceptron_routines) = {
    product, activate, back_through, exponentials, logarithms,
};
