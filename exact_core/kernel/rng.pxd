from libc.stdint cimport uint32_t, uint64_t


cdef class Stream:
    cdef uint64_t key, index

    cpdef uint64_t bits(self) noexcept
    cpdef double uniform(self) noexcept
    cpdef double normal(self) noexcept
    cdef uint64_t next_bits(self) noexcept nogil
    cdef uint32_t next_below(self, uint32_t bound) noexcept nogil
