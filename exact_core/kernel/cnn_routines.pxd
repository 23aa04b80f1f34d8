from libc.stdint cimport uint32_t


cdef extern from "cnn.h" nogil:
    enum: LANES

    ctypedef struct plane:
        float *values
        int height, width

    ctypedef struct feature_map:
        float *sum
        float *value
        int height, width
        float mean, variance

    ctypedef struct nesterov_settings:
        float rate, momentum, decay

    ctypedef struct cnn_routines:
        void convolve(plane, plane, const float *) noexcept nogil
        void add_filter_gradient(float *, plane, plane) noexcept nogil
        void end_sums(float *, const float *, size_t) noexcept nogil
        void measure(feature_map *, int) noexcept nogil
        void activate(const feature_map *, int, const float *, float) noexcept nogil
        void drop(const feature_map *, int, float, uint32_t) noexcept nogil
        void deactivate(const feature_map *, int, const float *, float *, float *) noexcept nogil
        void nesterov(float *, float *, const float *, size_t, nesterov_settings) noexcept nogil
        double multiply_add_burst(int, float *) noexcept nogil

    const cnn_routines *cnn_routines_for(const char *path)


cdef inline size_t group_size(const feature_map *node) noexcept nogil:
    return <size_t>node.height * node.width * LANES


cdef inline plane group_of(const feature_map *node, float *values, int group) noexcept nogil:
    return plane(values + group * group_size(node), node.height, node.width)


cdef inline float *lane_of(const feature_map *node, float *values, int image) noexcept nogil:
    """An image's first pixel in one of the node's maps; the next is LANES floats on."""
    return values + image // LANES * group_size(node) + image % LANES
