"""Threads that share out numbered tasks, built on Python's locks and never taking the GIL.

The caller works too, and waits only for tasks that a helper has begun. So a helper that is
still waiting for a core holds nobody up.
"""

from cpython.pythread cimport (
    NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_start_new_thread, PyThread_type_lock,
)
from libc.stdlib cimport calloc, free

cdef extern from "pythread.h":
    void PyThread_free_lock(PyThread_type_lock lock) nogil  # Cython's own asks for the GIL.

cdef enum:
    SEATS = 256
    # Steps follow each other faster than a sleeping thread wakes, so it first tries for a moment.
    TRIES_BEFORE_SLEEP = 1000

MOST_THREADS = SEATS


cdef struct helper:
    board *shared
    int seat
    PyThread_type_lock bell  # released to wake it
    bint rung


# `guard` protects all that changes. The last of the `members` to leave frees the board.
cdef struct board:
    PyThread_type_lock guard, finished
    team_task task
    void *job
    ptrdiff_t count, begun, done
    int members, helper_count
    bint dismissed
    helper[SEATS] helpers


cdef void take(PyThread_type_lock lock) noexcept nogil:
    for _ in range(TRIES_BEFORE_SLEEP):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


cdef PyThread_type_lock taken_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    take(lock)
    return lock


cdef void ring(board *shared, ptrdiff_t wanted) noexcept nogil:
    """Wakes so many helpers. The guard is held."""
    cdef int index
    for index in range(min(wanted, shared.helper_count)):
        if not shared.helpers[index].rung:
            shared.helpers[index].rung = True
            PyThread_release_lock(shared.helpers[index].bell)


cdef void work(board *shared, int seat) noexcept nogil:
    """Does tasks until all are begun. The guard is held, except during a task."""
    cdef ptrdiff_t index
    while shared.begun < shared.count:
        index = shared.begun
        shared.begun += 1
        PyThread_release_lock(shared.guard)
        shared.task(shared.job, index, seat)
        take(shared.guard)
        shared.done += 1
        if shared.done == shared.count:
            PyThread_release_lock(shared.finished)


cdef void leave(board *shared) noexcept nogil:
    """Gives up the guard for good."""
    cdef int index
    shared.members -= 1
    cdef bint last = shared.members == 0
    PyThread_release_lock(shared.guard)
    if last:
        for index in range(shared.helper_count):
            PyThread_free_lock(shared.helpers[index].bell)
        PyThread_free_lock(shared.finished)
        PyThread_free_lock(shared.guard)
        free(shared)


cdef void serve(void *argument) noexcept nogil:
    cdef helper *me = <helper *>argument
    while True:
        take(me.bell)
        take(me.shared.guard)
        me.rung = False
        if me.shared.dismissed:
            break
        work(me.shared, me.seat)
        PyThread_release_lock(me.shared.guard)
    leave(me.shared)


cdef class Team:
    """The calling thread and `threads - 1` helpers, which end when the team is collected."""

    def __cinit__(self, int threads):
        if not 1 <= threads <= SEATS:
            raise ValueError(f"the number of threads must be from 1 to {SEATS}")
        cdef PyThread_type_lock guard = taken_lock(), finished = taken_lock()
        cdef board *shared = <board *>calloc(1, sizeof(board))
        if shared == NULL:
            raise MemoryError
        shared.guard, shared.finished, shared.members = guard, finished, 1
        PyThread_release_lock(guard)
        self.shared = shared

        cdef int seat
        for seat in range(1, threads):
            shared.helpers[seat - 1] = helper(shared, seat, taken_lock(), False)
            shared.helper_count += 1
            # If the system has no more threads to give, the others do this one's share.
            if <long>PyThread_start_new_thread(serve, &shared.helpers[seat - 1]) == -1:
                break
            shared.members += 1

    def __dealloc__(self):
        if self.shared != NULL:
            take(self.shared.guard)
            self.shared.dismissed = True
            ring(self.shared, SEATS)
            leave(self.shared)

    cdef void run(self, team_task task, void *job, ptrdiff_t count) noexcept nogil:
        """Returns when `task` has been done for each index below `count`."""
        cdef board *shared = self.shared
        cdef ptrdiff_t index
        if count < 2 or shared.helper_count == 0:
            for index in range(count):
                task(job, index, 0)
            return
        take(shared.guard)
        shared.task, shared.job, shared.count, shared.begun, shared.done = task, job, count, 0, 0
        ring(shared, count - 1)
        work(shared, 0)
        PyThread_release_lock(shared.guard)
        take(shared.finished)
