"""A layer network's memory, and the order in which its threads go through the layers and edges."""

from array import array

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.stdint cimport uintptr_t

from exact_core.kernel.layer_routines cimport (
    BLOCK_PIXELS, JOINED_MAPS, LANES, METHOD_DEPTHWISE, METHOD_MAX, METHOD_MEAN, NORM_BATCH,
    NORM_BIAS, NORM_NONE, edge_job, layer_job,
)

from exact_core.kernel.layer_plan import MAP_VECTORS, Plan
from exact_core.kernel.layer_spec import Norm

cdef extern from "cnn/memory.h":
    void clear_fresh_memory(char *memory, size_t size)

cdef size_t CACHE_LINE = 64
_NORM_CODES = {Norm.BATCH: NORM_BATCH, Norm.BIAS: NORM_BIAS, Norm.NONE: NORM_NONE}


cdef struct shared_job:
    task routine
    const void *job
    const workspace *workspaces


cdef void do_task(void *argument, ptrdiff_t index, int thread_index) noexcept nogil:
    cdef const shared_job *shared = <shared_job *>argument
    shared.routine(shared.job, index, shared.workspaces + thread_index)


cdef inline ptrdiff_t pieces(ptrdiff_t count, ptrdiff_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline bint pools(const edge *link) noexcept nogil:
    return link.plan.method == METHOD_MAX or link.plan.method == METHOD_MEAN


cdef class Passes:
    """Goes from `placements` to the last layer's sums, and from its gradients to `gradients`."""

    cdef int prepare(
        self, const layer_routines *routines, architecture, int batch_size, int threads
    ) except -1:
        self.routines = routines
        self.thread_pool = ThreadPool(threads)
        plan = Plan(architecture, batch_size, threads, self.routines.width)
        self.weights = self.parameters = array("f", [0]) * architecture.parameter_count
        self.weight_gradients = self.gradients = array("f", [0]) * architecture.parameter_count
        self.running = self.statistics = array("f", [0]) * architecture.statistic_count

        self.memory = []
        self.unused = <float *>self.allocate(plan.arena * sizeof(float))
        self.arena_end = self.unused + <ptrdiff_t>plan.arena
        self.placements = <placement *>self.allocate(batch_size * sizeof(placement))
        self.lay_out_layers(architecture, plan)
        self.lay_out_edges(architecture, plan)
        self.packed, self.partials = self.floats(plan.packed), self.floats(plan.partials)
        self.workspaces = <workspace *>self.allocate(threads * sizeof(workspace))
        sizes = plan.workspace
        for thread_index in range(threads):
            self.workspaces[thread_index] = workspace(
                self.floats(sizes.padded_values), self.floats(sizes.padded_gradients),
                self.floats(sizes.source_block), self.floats(sizes.target_block),
                self.floats(sizes.totals), <ptrdiff_t *>self.floats(sizes.offsets),
            )
        return 0

    cdef void *allocate(self, size) except NULL:
        """Allocates zeros that start on a cache line, and live as long as this object."""
        block = PyByteArray_FromStringAndSize(NULL, size + CACHE_LINE)
        self.memory.append(block)
        cdef char *start = block
        clear_fresh_memory(start, len(block))
        return start + (CACHE_LINE - <uintptr_t>start % CACHE_LINE) % CACHE_LINE

    cdef float *floats(self, ptrdiff_t count) except NULL:
        """The next buffer in the arena. One block for all lets the system use huge pages."""
        cdef float *start = self.unused
        cdef ptrdiff_t taken = pieces(count, LANES) * LANES
        if taken > self.arena_end - start:
            raise MemoryError("the plan's arena is too small for its buffers")
        self.unused += taken
        return start

    cdef int lay_out_layers(self, architecture, plan) except -1:
        cdef layer *node
        cdef float *vectors
        cdef ptrdiff_t start
        buffers = [<uintptr_t>self.floats(size) for size in plan.gradient_buffers]
        self.layer_count = len(architecture.layers)
        self.layers = <layer *>self.allocate(self.layer_count * sizeof(layer))
        self.layers[0].images = self.placements
        for place, given in enumerate(architecture.layers):
            node = &self.layers[place]
            node.maps, node.height, node.width = given.maps, given.height, given.width
            node.pitch = plan.pitches[place]
            vectors = self.floats(MAP_VECTORS * node.pitch)
            node.scale, node.shift = vectors, vectors + node.pitch
            node.mean, node.inverse_deviation = vectors + 2 * node.pitch, vectors + 3 * node.pitch
            node.slope, node.offset = vectors + 4 * node.pitch, vectors + 5 * node.pitch
            if place == 0:
                continue
            node.norm, node.relu = _NORM_CODES[given.norm], bool(given.relu)
            node.frozen = bool(given.frozen)
            node.sums = self.floats(plan.sums[place])
            node.gradients = <float *><uintptr_t>buffers[plan.gradient_buffer_of[place]]
            start = architecture.norm_slices[place].start
            node.parameters = &self.weights[start]
            node.parameter_gradients = &self.weight_gradients[start]
            start = architecture.statistic_slices[place].start
            node.statistics = &self.running[start]
        return 0

    cdef int lay_out_edges(self, architecture, plan) except -1:
        cdef edge *link
        cdef ptrdiff_t start
        self.edge_count, self.matrix_count = len(plan.order), len(plan.muon_matrices)
        self.edges = <edge *>self.allocate(self.edge_count * sizeof(edge))
        for turn, place in enumerate(plan.order):
            link = &self.edges[turn]
            link.plan = plan.edges[place]._asdict()
            link.source = &self.layers[architecture.edges[place].source]
            link.target = &self.layers[architecture.edges[place].target]
            start = architecture.filter_slices[place].start
            link.filters = &self.weights[start]
            link.filter_gradients = &self.weight_gradients[start]
            link.winners = self.floats(plan.winners[place])
        self.matrices = <filter_matrix *>self.allocate(self.matrix_count * sizeof(filter_matrix))
        for turn, matrix in enumerate(plan.muon_matrices):
            self.matrices[turn] = matrix._asdict()
        return 0

    cdef void share(self, task routine, const void *job, ptrdiff_t count) noexcept nogil:
        cdef shared_job shared = shared_job(routine, job, self.workspaces)
        self.thread_pool.run(do_task, &shared, count)

    cdef void forward(self, ptrdiff_t images, bint training, float alpha) noexcept nogil:
        cdef const edge *link = self.edges
        cdef const layer *node
        cdef layer_job job
        cdef ptrdiff_t place
        for place in range(1, self.layer_count):
            node = self.layers + place
            while link < self.edges + self.edge_count and link.target == node:
                self.feed(link, images)
                link += 1
            if training and node.norm == NORM_BATCH and not node.frozen:
                job = layer_job(node, images * node.height * node.width, self.partials)
                self.share(self.routines.sum_moments, &job, pieces(job.pixels, BLOCK_PIXELS))
                self.routines.adopt_moments(&job, alpha)
            else:
                self.routines.adopt_parameters(node)

    cdef void backward(self, ptrdiff_t images) noexcept nogil:
        cdef ptrdiff_t place, turn = self.edge_count - 1
        for place in range(self.layer_count - 1, 0, -1):
            self.layer_backward(self.layers + place, images)
            while turn >= 0 and self.edges[turn].target == self.layers + place:
                self.edge_backward(self.edges + turn, images)
                turn -= 1

    cdef void feed(self, const edge *link, ptrdiff_t images) noexcept nogil:
        cdef edge_job job = edge_job(link, images, self.packed, self.partials)
        cdef ptrdiff_t runs = pieces(images, link.plan.run_images)
        if not pools(link):
            self.share(self.routines.pack_forward, &job, pieces(link.target.maps, LANES))
        self.share(self.routines.forward[link.plan.method], &job, runs)

    cdef void edge_backward(self, const edge *link, ptrdiff_t images) noexcept nogil:
        cdef edge_job job = edge_job(link, images, self.packed, self.partials)
        cdef bint from_hidden = link.source != self.layers
        cdef task backward = self.routines.backward[link.plan.method]
        if pools(link):
            if from_hidden:
                self.share(backward, &job, pieces(images, link.plan.run_images))
            return
        cdef ptrdiff_t maps = link.source.maps, parts = pieces(images, link.plan.part_images)
        if link.plan.method == METHOD_DEPTHWISE:
            self.share(self.routines.pack_forward, &job, pieces(maps, LANES))
            self.share(backward, &job, parts)
            self.share(self.routines.join_parts, &job, 1)
            return
        cdef ptrdiff_t slices = pieces(maps, link.plan.slice_maps)
        if from_hidden:
            self.share(self.routines.pack_backward, &job, pieces(maps, LANES))
        self.share(backward, &job, parts * slices)
        self.share(self.routines.join_parts, &job, pieces(maps, JOINED_MAPS))

    cdef void layer_backward(self, const layer *node, ptrdiff_t images) noexcept nogil:
        cdef layer_job job = layer_job(node, images * node.height * node.width, self.partials)
        cdef ptrdiff_t blocks = pieces(job.pixels, BLOCK_PIXELS)
        if node.norm != NORM_NONE and not node.frozen:
            self.share(self.routines.sum_gradients, &job, blocks)
            self.routines.join_gradients(&job)
        if node.norm == NORM_BATCH or node.relu:
            self.share(self.routines.norm_backward, &job, blocks)
