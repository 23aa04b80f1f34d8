#include "layers.h"

#include "layers/depthwise.h"
#include "layers/direct.h"
#include "layers/filters.h"
#include "layers/muon.h"
#include "layers/norm.h"
#include "layers/pool.h"
#include "layers/winograd.h"

const layer_routines PATH_TABLE(layer_routines) = {
    .width = WIDTH,
    .pack_forward = pack_forward,
    .pack_backward = pack_backward,
    .forward = {direct, winograd, pool, pool, depthwise},
    .backward = {direct_backward, winograd_backward, pool_backward, pool_backward,
                 depthwise_backward},
    .join_parts = join_parts,
    .sum_moments = sum_moments,
    .sum_gradients = sum_gradients,
    .norm_backward = norm_backward,
    .adopt_moments = adopt_moments,
    .adopt_parameters = adopt_parameters,
    .join_gradients = join_gradients,
    .muon = muon,
    .nesterov = nesterov,
};
