"""AdamW under a learned correction, and its meta-gradient; c/corrector.h gives the layouts."""

from libc.stdint cimport uint32_t

from exact_core.kernel.buffers import aligned_zeros
from exact_core.kernel.cpu import active_path

cdef extern from "corrector.h" nogil:
    enum:
        LANES, STATE_ROWS, RECORD_ROWS, INPUTS, FACTORS, WEIGHTS
    ctypedef struct moment:
        pass
    ctypedef struct corrector_routines:
        void (*step)(
            const float *, const moment *, float *, const float *, float *, Py_ssize_t
        ) noexcept nogil
        void (*replay)(
            const float *, const moment *, int, const float *, const float *, const float *,
            void *, float *,
        ) noexcept nogil
        void (*total)(const float *, float *) noexcept nogil
    const corrector_routines *corrector_routines_for(const char *name)

WEIGHT_COUNT = WEIGHTS
HEAD_WEIGHT_COUNT = FACTORS * INPUTS


cdef inline Py_ssize_t blocks_for(Py_ssize_t coordinates) noexcept nogil:
    return (coordinates + LANES - 1) // LANES


cdef check_size(const float[::1] values, Py_ssize_t count):
    if values.shape[0] != count:
        raise ValueError(f"expected {count} values, not {values.shape[0]}")


cdef const moment *moments_in(const float[::1] values, int count) except NULL:
    check_size(values, count * sizeof(moment) // sizeof(float))
    return <const moment *>&values[0]


def state_size(Py_ssize_t count):
    """How many floats the state of `count` coordinates takes."""
    return blocks_for(count) * STATE_ROWS * LANES


cdef class Corrector:
    """The LSTM with these weights."""

    cdef const corrector_routines *routines
    cdef const float[::1] weights

    def __cinit__(self, const float[::1] weights not None):
        check_size(weights, WEIGHTS)
        self.routines, self.weights = corrector_routines_for(active_path().encode()), weights

    def step(
        self,
        const float[::1] now,
        float[::1] state,
        float[::1] parameters,
        const float[::1] gradients,
    ):
        """Moves a tensor's `parameters`, and its `state`, in place."""
        cdef const moment *checked = moments_in(now, 1)
        cdef Py_ssize_t count = parameters.shape[0]
        check_size(gradients, count)
        check_size(state, state_size(count))
        with nogil:
            self.routines.step(
                &self.weights[0], checked, &state[0], &gradients[0], &parameters[0], count
            )


cdef class Tape:
    """Records some coordinates of one tensor over a whole run, then backpropagates through it."""

    cdef const uint32_t[::1] chosen
    cdef float[::1] start, gradients
    cdef int steps, seen

    def __cinit__(self, const uint32_t[::1] chosen not None, parameters, int steps):
        if steps < 1 or chosen.shape[0] < 1:
            raise ValueError("a tape needs steps and coordinates")
        self.chosen, self.steps = chosen, steps
        self.start = aligned_zeros(blocks_for(chosen.shape[0]) * LANES)
        self.gradients = aligned_zeros(self.start.shape[0] * steps)
        self.gather(parameters, &self.start[0], 1)

    cdef int gather(self, const float[::1] values, float *blocks, Py_ssize_t rows) except -1:
        """Copies the chosen values to the first row of [block][row][lane]."""
        cdef Py_ssize_t index
        for index in range(self.chosen.shape[0]):
            if self.chosen[index] >= values.shape[0]:
                raise ValueError("a chosen coordinate does not exist")
            blocks[index // LANES * rows * LANES + index % LANES] = values[self.chosen[index]]
        return 0

    def observe(self, const float[::1] gradients):
        if self.seen == self.steps:
            raise ValueError("the tape is full")
        self.gather(gradients, &self.gradients[self.seen * LANES], self.steps)
        self.seen += 1

    def add_meta_gradient(
        self,
        Corrector corrector not None,
        const float[::1] moments,
        const float[::1] slopes,
        float[::1] total,
    ):
        """Adds to `total` the gradient of a loss that has these `slopes` after the last step."""
        if self.seen < self.steps:
            raise ValueError("the tape is not yet full")
        check_size(total, WEIGHTS)
        cdef const moment *checked = moments_in(moments, self.steps)
        cdef float[::1] own = aligned_zeros(self.start.shape[0])
        cdef float[::1] records = aligned_zeros(<Py_ssize_t>self.steps * RECORD_ROWS * LANES)
        cdef float[::1] sums = aligned_zeros(WEIGHTS * LANES)
        cdef Py_ssize_t block
        self.gather(slopes, &own[0], 1)
        with nogil:
            for block in range(blocks_for(self.chosen.shape[0])):
                corrector.routines.replay(
                    &corrector.weights[0],
                    checked,
                    self.steps,
                    &self.start[block * LANES],
                    &self.gradients[block * LANES * self.steps],
                    &own[block * LANES],
                    &records[0],
                    &sums[0],
                )
            corrector.routines.total(&sums[0], &total[0])
