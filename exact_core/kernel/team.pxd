from libc.stddef cimport ptrdiff_t

# `seat` is 0 for the calling thread, and tells the threads apart.
ctypedef void (*team_task)(void *job, ptrdiff_t index, int seat) noexcept nogil

cdef struct board


cdef class Team:
    cdef board *shared

    cdef void run(self, team_task task, void *job, ptrdiff_t count) noexcept nogil
