/* The vector work of a multi-layer perceptron. LANES divides every `columns` and `count`. */
#ifndef EXACT_PERCEPTRON_H
#define EXACT_PERCEPTRON_H

#include "paths.h"

typedef struct {
    /* out[rows][columns] = left times right[inner][columns], where left's entry (row, k) is
     * left[row * row_stride + k * inner_stride]. */
    void (*product)(int rows, int inner, int columns, const float *left, ptrdiff_t row_stride,
                    ptrdiff_t inner_stride, const float *right, float *out);
    void (*activate)(int rectified, float *values, ptrdiff_t count);
    /* Multiplies `slopes` by the derivative of the activation that gave `values`. */
    void (*back_through)(int rectified, const float *values, float *slopes, ptrdiff_t count);
    void (*exponentials)(float *values, ptrdiff_t count);
    void (*logarithms)(float *values, ptrdiff_t count);
} perceptron_routines;

DECLARE_PATHS(perceptron_routines)

#endif
