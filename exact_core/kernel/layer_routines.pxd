from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t


cdef extern from "layers.h" nogil:
    enum: LANES, BLOCK_PIXELS, JOINED_MAPS
    enum: NORM_BATCH, NORM_BIAS, NORM_NONE
    enum: METHOD_DIRECT, METHOD_WINOGRAD, METHOD_MAX, METHOD_MEAN, METHOD_DEPTHWISE, METHODS
    enum: UNSTRETCHED

    ctypedef struct placement:
        ptrdiff_t origin, row_step, column_step
        ptrdiff_t down, right
        ptrdiff_t erase_top, erase_bottom, erase_left, erase_right
        ptrdiff_t row_pace, column_pace
        float gain, contrast
        ptrdiff_t partner
        float partner_share

    ctypedef struct layer:
        ptrdiff_t maps, pitch, height, width
        int norm, relu, frozen
        const placement *images
        const uint8_t *pixels
        float *sums
        float *gradients
        float *scale
        float *shift
        float *mean
        float *inverse_deviation
        float *slope
        float *offset
        float *parameters
        float *parameter_gradients
        float *statistics

    ctypedef struct edge_plan:
        int method, halved, first_in, first_out
        ptrdiff_t window_height, window_width, stride_down, stride_across
        ptrdiff_t padding_down, padding_across, dilation_down, dilation_across
        ptrdiff_t padded_height, padded_width
        ptrdiff_t cell_height, cell_width, cell_rows, cell_columns, block_cells
        ptrdiff_t run_images, group_images, part_images, slice_maps
        ptrdiff_t source_row, source_point, target_row, target_point

    ctypedef struct edge:
        edge_plan plan
        const layer *source
        const layer *target
        const float *filters
        float *filter_gradients
        float *winners

    ctypedef struct workspace:
        float *padded_values
        float *padded_gradients
        float *source_block
        float *target_block
        float *totals
        ptrdiff_t *offsets

    ctypedef void (*task)(const void *, ptrdiff_t, const workspace *) noexcept nogil

    ctypedef struct edge_job:
        const edge *edge
        ptrdiff_t images
        float *packed
        float *partials

    ctypedef struct layer_job:
        const layer *layer
        ptrdiff_t pixels
        float *partials

    ctypedef struct descent:
        float rate, momentum, decay

    ctypedef struct filter_matrix:
        ptrdiff_t start, rows, columns

    ctypedef struct muon_job:
        float *parameters
        float *velocities
        const float *gradients
        const filter_matrix *matrices
        descent rule
        int newton_steps, renormalise

    ctypedef struct layer_routines:
        int width
        task pack_forward, pack_backward, join_parts
        task[METHODS] forward, backward
        task sum_moments, sum_gradients, norm_backward
        void adopt_moments(const layer_job *, float) noexcept nogil
        void adopt_parameters(const layer *) noexcept nogil
        void join_gradients(const layer_job *) noexcept nogil
        task muon
        void nesterov(float *, float *, const float *, ptrdiff_t, descent) noexcept nogil

    const layer_routines *layer_routines_for(const char *path)
