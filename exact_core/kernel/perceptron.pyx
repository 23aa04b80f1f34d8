"""The optimizee: a multi-layer perceptron under its task's loss.

Its parameters are one flat array: [input][output] for each layer, with the biases as the last
input. Activations are [example][unit], padded to whole vectors, with a one after the last unit.
Unless the task is classes, all labels are 0, and `targets` are [row][output] with NaN for a gap.
"""

from array import array

cimport cython
from libc.math cimport NAN, sqrt  # IEEE 754 requires sqrt to be correctly rounded.
from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memcpy, memset

from exact_core.kernel.losses cimport binary_cross_entropy, squared_error
from exact_core.kernel.rng cimport Stream

from exact_core.genome.objective import CLASSES
from exact_core.kernel.buffers import aligned_zeros
from exact_core.kernel.cpu import active_path

cdef extern from "perceptron.h" nogil:
    enum:
        LANES
    ctypedef struct perceptron_routines:
        void (*product)(
            int, int, int, const float *, Py_ssize_t, Py_ssize_t, const float *, float *
        ) noexcept nogil
        void (*activate)(bint, float *, Py_ssize_t) noexcept nogil
        void (*back_through)(bint, const float *, float *, Py_ssize_t) noexcept nogil
        void (*exponentials)(float *, Py_ssize_t) noexcept nogil
        void (*logarithms)(float *, Py_ssize_t) noexcept nogil
    const perceptron_routines *perceptron_routines_for(const char *name)

cdef enum:
    MOST_LAYERS = 65

ctypedef struct Layer:
    int inputs, outputs  # `inputs` counts the bias.
    Py_ssize_t input_pitch, pitch
    Py_ssize_t first_parameter
    float *incoming
    float *values
    float *slopes

MAX_HIDDEN_LAYERS = MOST_LAYERS - 1

cdef float LEAST_FACTOR = 1e-20
# A deviation is then two logits, so that a regression curves as a logistic loss does.
cdef float TO_EIGHTHS = 4


cdef inline int pitch_for(int units) noexcept nogil:
    return (units // LANES + 1) * LANES


cdef inline double squares(const float *values, int count) noexcept nogil:
    cdef double total = 0
    cdef int index
    for index in range(count):
        total += <double>values[index] * values[index]
    return total


@cython.final
cdef class Perceptron:
    """Working memory for batches of one size. The network sees (value - centre) * factor."""

    cdef const perceptron_routines *routines
    cdef Layer layers[MOST_LAYERS]
    cdef int depth, batch_size
    cdef bint rectified, wide, has_targets, measures
    cdef const double[::1] targets, means, deviations
    cdef long long[::1] rows
    cdef const float[::1] centres, factors
    cdef uint16_t[::1] labels, predictions
    cdef float *matrix
    cdef float *totals
    cdef list buffers
    cdef readonly Py_ssize_t parameter_count

    def __cinit__(
        self, widths, centres not None, factors not None, *, bint rectified, int batch_size,
        objective=CLASSES,
    ):
        if not 2 <= len(widths) <= MOST_LAYERS + 1 or min(*widths, batch_size) < 1:
            raise ValueError("a perceptron needs inputs, outputs and a batch")
        if not widths[0] == len(centres) == len(factors):
            raise ValueError("each input needs a centre and a factor")
        self.routines = perceptron_routines_for(active_path().encode())
        self.depth, self.batch_size, self.rectified = len(widths) - 1, batch_size, rectified
        self.centres, self.factors, self.buffers = centres, factors, []
        self.labels, self.predictions = array("H", [0]) * batch_size, array("H", [0]) * batch_size
        self.totals = self.allocate(1, pitch_for(batch_size))
        self.rows = array("q", [0]) * batch_size
        self.has_targets, self.measures = objective != CLASSES, objective.task == "regression"
        if self.has_targets:
            if len(objective.scales) != widths[self.depth]:
                raise ValueError("each output needs a mean and a deviation")
            self.means, self.deviations = [array("d", it) for it in zip(*objective.scales)]

        cdef Layer *layer
        cdef float *incoming = self.allocate(batch_size, pitch_for(widths[0]))
        cdef Py_ssize_t largest = 0
        for index in range(self.depth):
            layer = &self.layers[index]
            layer.inputs, layer.outputs = widths[index] + 1, widths[index + 1]
            layer.input_pitch, layer.pitch = pitch_for(widths[index]), pitch_for(layer.outputs)
            layer.first_parameter, layer.incoming = self.parameter_count, incoming
            layer.values = incoming = self.allocate(batch_size, layer.pitch)
            layer.slopes = self.allocate(batch_size, layer.pitch)
            self.parameter_count += <Py_ssize_t>layer.inputs * layer.outputs
            largest = max(largest, layer.input_pitch * layer.pitch)
        self.matrix = self.allocate(1, largest)

    cdef float *allocate(self, Py_ssize_t rows, Py_ssize_t pitch) except NULL:
        cdef float[::1] values = aligned_zeros(rows * pitch)
        self.buffers.append(values)
        return &values[0]

    cdef check(self, const float[::1] parameters):
        if parameters.shape[0] != self.parameter_count:
            raise ValueError(f"expected {self.parameter_count} parameters")

    cdef const uint8_t[::1] cells_of(self, values, Py_ssize_t rows):
        """Returns the rows' raw bytes, and notes whether they hold floats or 255ths.

        A fused type would do, but its dispatch imports NumPy.
        """
        if values.typecode not in "Bf" or rows < 1 or len(values) != rows * self.centres.shape[0]:
            raise ValueError("the rows do not fit the perceptron's inputs")
        self.wide = values.typecode == "f"
        return memoryview(values).cast("B")

    cdef aim_at(self, targets, Py_ssize_t rows):
        if self.has_targets and len(targets) != rows * self.means.shape[0]:
            raise ValueError("the targets do not fit the rows")
        self.targets = targets

    def gradient(
        self,
        const float[::1] parameters,
        values,
        const uint16_t[::1] labels,
        Stream draws not None,
        float[::1] gradients,
        targets=None,
    ):
        """The mean loss of a batch drawn with replacement; its gradient goes to `gradients`."""
        self.check(parameters)
        self.check(gradients)
        self.aim_at(targets, labels.shape[0])
        cdef const uint8_t[::1] cells = self.cells_of(values, labels.shape[0])
        cdef int example
        cdef double loss
        with nogil:
            for example in range(self.batch_size):
                self.take(example, &cells[0], &labels[0], draws.next_below(labels.shape[0]))
            loss = self.forward(&parameters[0], self.batch_size, self.batch_size)
            self.backward(&parameters[0], self.batch_size)
            self.collect(&gradients[0], self.batch_size, False)
        return loss / self.batch_size

    def clipped_sum(
        self,
        const float[::1] parameters,
        values,
        const uint16_t[::1] labels,
        double bound,
        float[::1] sums,
        targets=None,
    ):
        """Adds each row's own gradient to `sums`, shortened to a length of at most `bound`."""
        self.check(parameters)
        self.check(sums)
        self.aim_at(targets, labels.shape[0])
        cdef const uint8_t[::1] cells = self.cells_of(values, labels.shape[0])
        cdef Py_ssize_t first = 0
        cdef int example, count
        with nogil:
            while first < labels.shape[0]:
                count = min(self.batch_size, labels.shape[0] - first)
                for example in range(count):
                    self.take(example, &cells[0], &labels[0], first + example)
                self.forward(&parameters[0], count, 1)
                self.backward(&parameters[0], count)
                for example in range(count):
                    self.clip(example, bound)
                self.collect(&sums[0], count, True)
                first += count

    def probabilities(self, const float[::1] parameters, values):
        """Returns probabilities, or a regression's numbers, as a flat array of [row][output]."""
        self.check(parameters)
        cdef Layer *last = &self.layers[self.depth - 1]
        cdef Py_ssize_t rows = len(values) // self.centres.shape[0], first = 0, unit
        cdef const uint8_t[::1] cells = self.cells_of(values, rows)
        cdef const uint16_t[::1] labels = array("H", [0]) * rows
        self.aim_at(array("d", [NAN]) * (self.has_targets * rows * last.outputs), rows)
        result = array("f", [0]) * (rows * last.outputs)
        cdef float[::1] out = result
        cdef float *row
        cdef float total
        cdef int example, count
        with nogil:
            while first < rows:
                count = min(self.batch_size, rows - first)
                for example in range(count):
                    self.take(example, &cells[0], &labels[0], first + example)
                self.forward(&parameters[0], count, 1)
                for example in range(count):
                    row, total = last.values + example * last.pitch, 0
                    for unit in range(last.outputs):
                        total += row[unit]
                    if self.has_targets:
                        total = 1
                    for unit in range(last.outputs):
                        out[(first + example) * last.outputs + unit] = row[unit] / total
                first += count
        return result

    def classify(
        self, const float[::1] parameters, values, const uint16_t[::1] labels, targets=None
    ):
        """The mean loss over all rows, and the likeliest class of each."""
        self.check(parameters)
        self.aim_at(targets, labels.shape[0])
        cdef const uint8_t[::1] cells = self.cells_of(values, labels.shape[0])
        result = array("H", [0]) * labels.shape[0]
        cdef uint16_t[::1] predictions = result
        cdef Py_ssize_t first = 0
        cdef int example, count
        cdef double loss = 0
        with nogil:
            while first < labels.shape[0]:
                count = min(self.batch_size, labels.shape[0] - first)
                for example in range(count):
                    self.take(example, &cells[0], &labels[0], first + example)
                loss += self.forward(&parameters[0], count, count)
                memcpy(&predictions[first], &self.predictions[0], count * sizeof(uint16_t))
                first += count
        return loss / labels.shape[0], result

    cdef int take(
        self, int example, const uint8_t *cells, const uint16_t *labels, Py_ssize_t row
    ) except -1 nogil:
        """Puts a row into the batch."""
        if labels[row] >= self.layers[self.depth - 1].outputs:
            raise ValueError("a label is not one of the perceptron's classes")
        self.labels[example], self.rows[example] = labels[row], row
        cdef Py_ssize_t at, count = self.centres.shape[0]
        cdef float *inputs = self.layers[0].incoming + example * self.layers[0].input_pitch
        cdef const float *centres = &self.centres[0]
        cdef const float *factors = &self.factors[0]
        if self.wide:
            memcpy(inputs, cells + row * count * sizeof(float), count * sizeof(float))
        else:
            for at in range(count):
                inputs[at] = <float>cells[row * count + at] * <float>(1.0 / 255)
        for at in range(count):
            inputs[at] = (inputs[at] - centres[at]) * factors[at]
        return 0

    cdef double forward(self, const float *parameters, int count, int divisor) noexcept nogil:
        cdef Layer *layer = self.layers
        cdef Py_ssize_t index, row, unit
        cdef const float *weights
        for index in range(self.depth):
            layer = &self.layers[index]
            weights = parameters + layer.first_parameter
            memset(self.matrix, 0, layer.inputs * layer.pitch * sizeof(float))
            for row in range(count):
                layer.incoming[row * layer.input_pitch + layer.inputs - 1] = 1
            for row in range(layer.inputs):
                for unit in range(layer.outputs):
                    self.matrix[row * layer.pitch + unit] = weights[row * layer.outputs + unit]
            self.routines.product(
                count, layer.inputs, layer.pitch,
                layer.incoming, layer.input_pitch, 1, self.matrix, layer.values,
            )
            if index < self.depth - 1:
                self.routines.activate(self.rectified, layer.values, count * layer.pitch)
        if self.has_targets:
            return self.separate_losses(layer, count, divisor)
        return self.cross_entropy(layer, count, divisor)

    cdef double separate_losses(self, Layer *last, int count, int divisor) noexcept nogil:
        """As `cross_entropy`, for a row's mean loss and the gradient of its sum. Leaves answers."""
        cdef Py_ssize_t example, unit, at, known
        cdef double loss = 0, total, own, target, answer, slope
        for example in range(count):
            total, known = 0, 0
            for unit in range(last.outputs):
                at = example * last.pitch + unit
                target = self.targets[self.rows[example] * last.outputs + unit]
                if self.measures:
                    target = (target - self.means[unit]) / self.deviations[unit]
                    own = squared_error(TO_EIGHTHS * last.values[at], target, &answer, &slope)
                    answer = self.means[unit] + self.deviations[unit] * answer
                    slope *= TO_EIGHTHS
                else:
                    own = binary_cross_entropy(last.values[at], target, &answer, &slope)
                last.values[at], last.slopes[at] = <float>answer, 0
                if target == target:
                    last.slopes[at] = <float>(slope / divisor)
                    total, known = total + own, known + 1
            loss += total / max(known, 1)
        return loss

    cdef double cross_entropy(self, Layer *last, int count, int divisor) noexcept nogil:
        """The summed loss; `last.slopes` get the gradient of that over `divisor`."""
        cdef Py_ssize_t example, unit, best
        cdef float *row
        cdef float largest, total, share = <float>1 / <float>divisor
        cdef double loss = 0
        for example in range(count):
            row, best = last.values + example * last.pitch, 0
            for unit in range(last.outputs):
                if row[unit] > row[best]:
                    best = unit
            self.predictions[example], largest = best, row[best]
            for unit in range(last.outputs):
                row[unit] -= largest
            loss -= row[self.labels[example]]
        self.routines.exponentials(last.values, count * last.pitch)
        for example in range(count):
            row, total = last.values + example * last.pitch, 0
            for unit in range(last.outputs):
                total += row[unit]
            self.totals[example] = total
            for unit in range(last.outputs):
                last.slopes[example * last.pitch + unit] = share * (
                    row[unit] / total - <float>(unit == self.labels[example])
                )
        self.routines.logarithms(self.totals, pitch_for(count))
        for example in range(count):
            loss += self.totals[example]
        return loss

    cdef void backward(self, const float *parameters, int count) noexcept nogil:
        """Backpropagates the last layer's slopes to all the others."""
        cdef Layer *layer
        cdef Layer *below
        cdef Py_ssize_t index, row, unit, at
        for index in reversed(range(1, self.depth)):
            layer, below = &self.layers[index], &self.layers[index - 1]
            memset(self.matrix, 0, layer.outputs * below.pitch * sizeof(float))
            for row in range(below.outputs):
                at = layer.first_parameter + row * layer.outputs
                for unit in range(layer.outputs):
                    self.matrix[unit * below.pitch + row] = parameters[at + unit]
            self.routines.product(
                count, layer.outputs, below.pitch,
                layer.slopes, layer.pitch, 1, self.matrix, below.slopes,
            )
            self.routines.back_through(
                self.rectified, below.values, below.slopes, count * below.pitch
            )

    cdef void collect(self, float *gradients, int count, bint adds) noexcept nogil:
        """Turns the slopes into the parameters' gradient, summed over the examples."""
        cdef Layer *layer
        cdef Py_ssize_t index, row, unit
        cdef float *target
        cdef const float *source
        for index in range(self.depth):
            layer = &self.layers[index]
            self.routines.product(
                layer.inputs, count, layer.pitch,
                layer.incoming, 1, layer.input_pitch, layer.slopes, self.matrix,
            )
            for row in range(layer.inputs):
                target = gradients + layer.first_parameter + row * layer.outputs
                source = self.matrix + row * layer.pitch
                for unit in range(layer.outputs):
                    target[unit] = target[unit] + source[unit] if adds else source[unit]

    cdef void clip(self, int example, double bound) noexcept nogil:
        """Shortens an example's gradient to a length of at most `bound`.

        An example's gradient for a layer is an outer product, so its length is a product too.
        """
        cdef Layer *layer
        cdef Py_ssize_t index, unit
        cdef double square = 0
        for index in range(self.depth):
            layer = &self.layers[index]
            square += (
                squares(layer.incoming + example * layer.input_pitch, layer.inputs)
                * squares(layer.slopes + example * layer.pitch, layer.outputs)
            )
        if square <= bound * bound:
            return
        cdef float factor = <float>(bound / sqrt(square))
        for index in range(self.depth):
            layer = &self.layers[index]
            if factor > LEAST_FACTOR:
                for unit in range(layer.outputs):
                    layer.slopes[example * layer.pitch + unit] *= factor
            else:  # Chosen weights can make one row overflow, and its NaN would give it away.
                memset(layer.slopes + example * layer.pitch, 0, layer.pitch * sizeof(float))
                memset(
                    layer.incoming + example * layer.input_pitch, 0, layer.inputs * sizeof(float)
                )
