"""Forward and backward passes through a genome's live graph, a batch at a time."""

from array import array

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.stdint cimport uint32_t, uintptr_t
from libc.string cimport memset

from exact_core.kernel.cnn_ends cimport load_channel, most_likely, softmax
from exact_core.kernel.cnn_routines cimport (
    LANES, cnn_routines, cnn_routines_for, feature_map, group_of, group_size, nesterov_settings,
)
from exact_core.kernel.rng cimport Stream

from exact_core.kernel.cpu import active_path

GROUP_IMAGES = LANES

# Smaller errors at the outputs teach nothing, and would breed subnormals further back.
cdef double NEGLIGIBLE_ERROR = 1e-12

cdef extern from "cnn/memory.h":
    void clear_fresh_memory(char *memory, size_t size)

# An edge, with its nodes as places in Network.nodes and its filter as an offset in the parameters.
cdef struct link:
    int source, target, filter, filter_size


cdef inline int groups_for(int images) noexcept nogil:
    return (images + LANES - 1) // LANES


cdef void *allocate(list owner, size_t size) except NULL:
    """Zeroed and aligned to a cache line. It lives as long as `owner`."""
    cdef bytearray memory = PyByteArray_FromStringAndSize(NULL, size + 63)
    clear_fresh_memory(memory, size + 63)
    owner.append(memory)
    return <void *>((<uintptr_t><char *>memory + 63) & ~<uintptr_t>63)


cdef const link **link_lists(list owner, list lists) except NULL:
    """List n runs from the nth pointer up to the next."""
    cdef const link **starts = <const link **>allocate(owner, (len(lists) + 1) * sizeof(link *))
    cdef link *free = <link *>allocate(owner, sum(map(len, lists)) * sizeof(link))
    for place, links in enumerate(lists):
        starts[place] = free
        for source, target, filter_at, filter_size in links:
            free[0] = link(source, target, filter_at, filter_size)
            free += 1
    starts[len(lists)] = free
    return starts


cdef class Network:
    """The buffers and passes for one checked genome, for batches of up to `batch_size` images.

    `parameters` holds the live edges' filters in id order, then each live hidden node's scale and
    shift; `gradients` is laid out alike. `statistics` holds each one's running mean and variance.
    """

    cdef readonly object parameters, gradients, statistics
    cdef float[::1] weights, weight_gradients, running
    cdef Py_ssize_t norms_at

    cdef const cnn_routines *routines
    cdef list memory
    cdef feature_map *nodes  # inputs, then hidden nodes by depth, then outputs
    cdef const link **incoming  # by source
    cdef const link **outgoing  # by target, from the last to the first
    cdef float *filter_sums
    cdef float *value_gradient  # of the one node that the backward pass is at
    cdef int inputs, first_output, node_count, batch_size
    cdef float[::1] levels, kept_levels
    cdef double[::1] class_probabilities
    cdef float input_dropout, hidden_dropout

    def __init__(self, genome, scales, int batch_size, float input_dropout, float hidden_dropout):
        if batch_size < 1 or len(scales) != len(genome.inputs):
            raise ValueError("a network needs a batch size, and one scale for each channel")
        self.routines = cnn_routines_for(active_path().encode())
        self.batch_size = batch_size
        self.input_dropout, self.hidden_dropout = input_dropout, hidden_dropout
        self.inputs = len(genome.inputs)
        self.node_count = len(genome.live_nodes)
        self.first_output = self.node_count - len(genome.outputs)
        self.class_probabilities = array("d", [0]) * len(genome.outputs)

        levels = [(byte / 255.0 - mean) / spread for mean, spread in scales for byte in range(256)]
        self.levels = array("f", levels)
        self.kept_levels = array("f", [level * (1.0 - input_dropout) for level in levels])

        norm_values = 2 * len(genome.live_hidden)
        self.norms_at = genome.cost.weights
        self.weights = self.parameters = array("f", [0]) * (self.norms_at + norm_values)
        self.weight_gradients = self.gradients = array("f", [0]) * len(self.parameters)
        self.running = self.statistics = array("f", [0]) * norm_values
        self.memory = []
        self.index_edges(genome)
        self.allocate_maps(genome)

    cdef index_edges(self, genome):
        place = {node.id: index for index, node in enumerate(genome.live_nodes)}
        incoming, outgoing = [[] for _ in place], [[] for _ in place]
        edges, filter_at = [], 0
        for edge in genome.live_edges:
            size = genome.filter_size(edge)
            edges.append((place[edge.source], place[edge.target], filter_at, size))
            filter_at += size
        for row in sorted(edges):
            incoming[row[1]].append(row)
            outgoing[row[0]].append(row)
        self.incoming = link_lists(self.memory, incoming)
        self.outgoing = link_lists(self.memory, [rows[::-1] for rows in outgoing])

    cdef allocate_maps(self, genome):
        cdef size_t lanes = groups_for(self.batch_size) * LANES, size
        cdef size_t sums_size = LANES * max(map(genome.filter_size, genome.live_edges))
        cdef size_t largest_map = lanes * max([node.pixels for node in genome.live_nodes])
        cdef size_t floats = sums_size + largest_map + 2 * lanes * genome.cost.pixels
        self.nodes = <feature_map *>allocate(self.memory, self.node_count * sizeof(feature_map))
        self.filter_sums = <float *>allocate(self.memory, floats * sizeof(float))
        self.value_gradient = self.filter_sums + sums_size
        cdef float *free = self.value_gradient + largest_map
        cdef int index
        for index, node in enumerate(genome.live_nodes):
            size = lanes * node.pixels
            self.nodes[index] = feature_map(free, free + size, node.height, node.width, 0, 1)
            free += 2 * size

    def backpropagate(
        self, const unsigned char[::1] pixels, const unsigned short[::1] labels,
        const uint32_t[::1] batch, Stream noise not None, int shift, float alpha,
    ):
        """Sets `gradients` and moves `statistics`. Returns the summed loss and the count correct.

        The gradient is of the summed loss over `batch_size`, so a short batch takes a short step.
        """
        cdef int images = batch.shape[0], image, correct = 0, down = 0, right = 0
        cdef double error = 0
        if not 0 < images <= self.batch_size:
            raise ValueError("the batch does not fit the network's buffers")
        for image in range(images):
            self.check_example(pixels, labels, batch[image])
        with nogil:
            self.clear_idle_inputs(images)
            for image in range(images):
                if shift:
                    down = <int>noise.next_below(2 * shift + 1) - shift
                    right = <int>noise.next_below(2 * shift + 1) - shift
                self.load(image, &pixels[0], batch[image], &self.levels[0], down, right)
            self.forward_training(images, noise, alpha)
            for image in range(images):
                error += self.judge(image, labels[batch[image]], &correct)
                self.blame_outputs(image, labels[batch[image]])
            self.backward(images)
        return error, correct

    def score(
        self, const unsigned char[::1] pixels, const unsigned short[::1] labels,
        Py_ssize_t start, Py_ssize_t stop,
    ):
        """The summed loss and the count correct on examples `start` to `stop`."""
        cdef Py_ssize_t example
        cdef double error = 0
        cdef int correct = 0, image
        for example in range(start, stop):
            self.check_example(pixels, labels, example)
        with nogil:
            for example in range(start, stop):
                image = (example - start) % LANES
                if image == 0:
                    self.infer_group(&pixels[0], example, stop)
                error += self.judge(image, labels[example], &correct)
        return error, correct

    def probabilities(self, const unsigned char[::1] pixels):
        """Flat, [image][class]."""
        if pixels.shape[0] % self.image_bytes():
            raise ValueError("the pixels are not whole images of the network's input shape")
        cdef Py_ssize_t count = pixels.shape[0] // self.image_bytes(), example
        cdef int classes = self.class_probabilities.shape[0], output, correct = 0
        result = array("f", [0]) * (count * classes)
        cdef float[::1] out = result
        with nogil:
            for example in range(count):
                if example % LANES == 0:
                    self.infer_group(&pixels[0], example, count)
                self.judge(example % LANES, 0, &correct)
                for output in range(classes):
                    out[example * classes + output] = <float>self.class_probabilities[output]
        return result

    def nesterov_step(self, float[::1] velocities, float rate, float momentum, float decay):
        """Moves `parameters` along `gradients`. Scales and shifts do not decay."""
        cdef Py_ssize_t count = self.weights.shape[0], norms = self.norms_at
        if velocities.shape[0] != count:
            raise ValueError("there must be one velocity for each parameter")
        with nogil:
            self.routines.nesterov(
                &self.weights[0], &velocities[0], &self.weight_gradients[0], norms,
                nesterov_settings(rate, momentum, decay),
            )
            self.routines.nesterov(
                &self.weights[norms], &velocities[norms], &self.weight_gradients[norms],
                count - norms, nesterov_settings(rate, momentum, 0),
            )

    cdef Py_ssize_t image_bytes(self) noexcept nogil:
        return <Py_ssize_t>self.inputs * self.nodes.height * self.nodes.width

    cdef inline int check_example(
        self, const unsigned char[::1] pixels, const unsigned short[::1] labels, Py_ssize_t example
    ) except -1:
        if not 0 <= example < min(labels.shape[0], pixels.shape[0] // self.image_bytes()):
            raise IndexError(f"there is no example {example}")
        if labels[example] >= self.class_probabilities.shape[0]:
            raise ValueError(f"example {example} has a label for which there is no output")
        return 0

    cdef void clear_idle_inputs(self, int images) noexcept nogil:
        cdef feature_map *node
        cdef int index
        for index in range(self.inputs if images % LANES else 0):
            node = self.nodes + index
            memset(group_of(node, node.value, images // LANES).values, 0, 4 * group_size(node))

    cdef void load(
        self, int image, const unsigned char *pixels, Py_ssize_t example, const float *levels,
        int down, int right,
    ) noexcept nogil:
        cdef int channel
        pixels += example * self.image_bytes()
        for channel in range(self.inputs):
            load_channel(self.nodes + channel, image, pixels, levels + 256 * channel, down, right)
            pixels += self.nodes.height * self.nodes.width

    cdef inline void add_edge(self, const link *edge, int group) noexcept nogil:
        cdef const feature_map *source = self.nodes + edge.source
        cdef const feature_map *target = self.nodes + edge.target
        self.routines.convolve(
            group_of(target, target.sum, group), group_of(source, source.value, group),
            &self.weights[edge.filter],
        )

    cdef void add_up(self, int index, int images) noexcept nogil:
        cdef feature_map *node = self.nodes + index
        cdef int group, edge
        for group in range(groups_for(images)):
            memset(group_of(node, node.sum, group).values, 0, 4 * group_size(node))
            for edge in range(self.incoming[index + 1] - self.incoming[index]):
                self.add_edge(self.incoming[index] + edge, group)

    cdef void clear_outputs(self, int images) noexcept nogil:
        cdef int index
        for index in range(self.first_output, self.node_count):
            memset(self.nodes[index].sum, 0, 4 * groups_for(images) * LANES)

    cdef void add_to_outputs(self, int index, int images) noexcept nogil:
        """Now, while the node's values are in the cache: an output does little with each."""
        cdef const link *edge
        cdef int group
        for group in range(groups_for(images)):
            edge = self.outgoing[index]
            while edge < self.outgoing[index + 1] and edge.target >= self.first_output:
                self.add_edge(edge, group)
                edge += 1

    cdef void infer_group(
        self, const unsigned char *pixels, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef int images = min(<Py_ssize_t>LANES, stop - first), index, norm
        for index in range(images):
            self.load(index, pixels, first + index, &self.kept_levels[0], 0, 0)
        self.clear_outputs(images)
        for index in range(self.first_output):
            if index >= self.inputs:
                self.add_up(index, images)
                norm = 2 * (index - self.inputs)
                self.nodes[index].mean = self.running[norm]
                self.nodes[index].variance = self.running[norm + 1]
                self.routines.activate(
                    self.nodes + index, images, &self.weights[self.norms_at + norm],
                    <float>(1.0 - self.hidden_dropout),
                )
            self.add_to_outputs(index, images)

    cdef void forward_training(self, int images, Stream noise, float alpha) noexcept nogil:
        cdef feature_map *node
        cdef int index, norm
        cdef float dropout, rest = <float>(1.0 - alpha)
        self.clear_outputs(images)
        for index in range(self.first_output):
            node = self.nodes + index
            dropout = self.input_dropout if index < self.inputs else self.hidden_dropout
            if index >= self.inputs:
                norm = 2 * (index - self.inputs)
                self.add_up(index, images)
                self.routines.measure(node, images)
                self.routines.activate(node, images, &self.weights[self.norms_at + norm], 1)
                self.running[norm] = alpha * node.mean + rest * self.running[norm]
                self.running[norm + 1] = alpha * node.variance + rest * self.running[norm + 1]
            if dropout:
                self.routines.drop(node, images, dropout, <uint32_t>noise.next_bits())
            self.add_to_outputs(index, images)

    cdef double judge(self, int image, int label, int *correct) noexcept nogil:
        cdef const feature_map *outputs = self.nodes + self.first_output
        cdef int classes = self.class_probabilities.shape[0]
        correct[0] += most_likely(outputs, classes, image) == label
        return softmax(outputs, classes, image, label, &self.class_probabilities[0])

    cdef void blame_outputs(self, int image, int label) noexcept nogil:
        cdef double error
        cdef int output
        for output in range(self.class_probabilities.shape[0]):
            error = self.class_probabilities[output] - (output == label)
            if -NEGLIGIBLE_ERROR < error < NEGLIGIBLE_ERROR:
                error = 0
            self.nodes[self.first_output + output].sum[image] = <float>(error / self.batch_size)

    cdef void backward(self, int images) noexcept nogil:
        """Goes by the edges' sources, so that each large map comes from memory only once."""
        cdef feature_map *node
        cdef int index, edge
        cdef Py_ssize_t norm
        for index in range(self.first_output - 1, -1, -1):
            node = self.nodes + index
            if index >= self.inputs:
                memset(self.value_gradient, 0, 4 * groups_for(images) * group_size(node))
            for edge in range(self.outgoing[index + 1] - self.outgoing[index]):
                self.back_through_edge(self.outgoing[index] + edge, images)
            if index >= self.inputs:
                norm = self.norms_at + 2 * (index - self.inputs)
                self.routines.deactivate(
                    node, images, &self.weights[norm], &self.weight_gradients[norm],
                    self.value_gradient,
                )

    cdef void back_through_edge(self, const link *edge, int images) noexcept nogil:
        cdef const feature_map *source = self.nodes + edge.source
        cdef const feature_map *target = self.nodes + edge.target
        cdef int group
        memset(self.filter_sums, 0, 4 * LANES * <size_t>edge.filter_size)
        for group in range(groups_for(images)):
            self.routines.add_filter_gradient(
                self.filter_sums, group_of(source, source.value, group),
                group_of(target, target.sum, group),
            )
            if edge.source >= self.inputs:
                self.routines.convolve(
                    group_of(source, self.value_gradient, group),
                    group_of(target, target.sum, group), &self.weights[edge.filter],
                )
        self.routines.end_sums(
            &self.weight_gradients[edge.filter], self.filter_sums, edge.filter_size
        )


def multiply_add_burst(int rounds):
    """Keeps the active path's multiply-add units full, and returns how many operations they did."""
    cdef float[LANES] sink
    sink[0] = 0.3
    return cnn_routines_for(active_path().encode()).multiply_add_burst(rounds, sink)
