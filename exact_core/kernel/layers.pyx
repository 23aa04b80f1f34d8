"""Training and scoring a layer network in arithmetic version 2. layers.pyi documents the calls."""

from array import array
from threading import Lock

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint16_t, uint32_t

from exact_core.kernel.layer_ends cimport (
    as_stored, augment_batch, augmentation_limits, mirror, most_likely, softmax,
)
from exact_core.kernel.layer_passes cimport Passes
from exact_core.kernel.layer_routines cimport (
    descent, layer, layer_routines, layer_routines_for, muon_job, placement,
)
from exact_core.kernel.losses cimport binary_cross_entropy, squared_error
from exact_core.kernel.rng cimport Stream

from exact_core.genome.objective import CLASSES
from exact_core.kernel.cpu import active_path
from exact_core.kernel.hexfloat import all_finite
from exact_core.kernel.layer_plan import Plan
from exact_core.kernel.layer_spec import Architecture

# Smaller errors at the outputs teach nothing, and would breed subnormals further back.
cdef double NEGLIGIBLE_ERROR = 1e-12

cdef enum loss_kind:
    SOFTMAX, SQUARED_ERROR, BINARY_CROSS_ENTROPY

_LOSSES = {"classes": SOFTMAX, "regression": SQUARED_ERROR, "multilabel": BINARY_CROSS_ENTROPY}


cdef class LayerNetwork:
    cdef Passes passes
    cdef object in_use
    cdef layer *input
    cdef const layer *output
    cdef ptrdiff_t batch_size, classes, image_bytes
    cdef float[::1] logits  # [image][class]
    cdef double[::1] answers, errors  # Of one image.
    cdef loss_kind loss
    cdef double[::1] centres, spreads
    cdef const uint16_t[::1] labels
    cdef const double[::1] targets  # [example][output]
    cdef list output_filters
    cdef object norm_parameters, own_velocities

    def __cinit__(self, architecture, scales, int batch_size, int threads=1, objective=CLASSES):
        # The routines trust these shapes, so they are checked as they are now.
        architecture = Architecture(tuple(architecture.layers), tuple(architecture.edges))
        architecture.check_ends(scales, objective)
        self.passes = Passes()
        self.passes.prepare(active_routines(), architecture, batch_size, threads)
        self.in_use = Lock()
        self.input = self.passes.layers
        self.output = self.passes.layers + self.passes.layer_count - 1
        self.batch_size, self.classes = batch_size, self.output.maps
        self.image_bytes = self.input.maps * self.input.height * self.input.width
        self.logits = array("f", [0]) * batch_size * self.classes
        self.answers, self.errors = [array("d", [0]) * self.classes for _ in range(2)]
        self.loss = _LOSSES[objective.task]
        if self.loss == SQUARED_ERROR:
            self.centres, self.spreads = [array("d", it) for it in zip(*objective.scales)]
        for channel, (mean, deviation) in enumerate(scales):
            self.input.scale[channel] = 1 / (255 * deviation)
            self.input.shift[channel] = -mean / deviation
        self.output_filters = [
            where
            for edge, where in zip(architecture.edges, architecture.filter_slices)
            if edge.target == self.passes.layer_count - 1
        ]
        self.norm_parameters = slice(architecture.norm_slices[0].start, len(self.parameters))

    @property
    def parameters(self):
        return self.passes.parameters

    @property
    def gradients(self):
        return self.passes.gradients

    @property
    def statistics(self):
        return self.passes.statistics

    @property
    def velocities(self):
        if self.own_velocities is None:
            self.own_velocities = array("f", [0]) * len(self.parameters)
        return self.own_velocities

    def is_finite(self):
        return all_finite(self.parameters) and all_finite(self.statistics)

    def backpropagate(
        self, const uint8_t[::1] pixels not None, truths not None,
        const uint32_t[::1] examples not None, Stream noise not None, augmentation,
        double smoothing, float alpha,
    ):
        cdef augmentation_limits limits = augmentation.limits()
        cdef ptrdiff_t images = examples.shape[0], image, correct = 0
        cdef double loss = 0
        cdef const placement *place
        with self.in_use:
            self.place_batch(pixels, examples)
            self.take(truths)
            for image in range(images):
                self.check_truth(examples[image])
            with nogil:
                augment_batch(self.input, self.passes.placements, images, limits, noise)
                self.passes.forward(images, True, alpha)
                self.read_logits(images, False)
                for image in range(images):
                    place = self.passes.placements + image
                    self.add_loss(
                        image, examples[image], examples[place.partner], place.partner_share,
                        smoothing, &loss, &correct,
                    )
                    self.set_logit_gradients(image)
                self.passes.backward(images)
        return loss, correct

    def calibrate(
        self, const uint8_t[::1] pixels not None, const uint32_t[::1] examples not None, float alpha
    ):
        with self.in_use:
            self.place_batch(pixels, examples)
            with nogil:
                self.passes.forward(examples.shape[0], True, alpha)

    def score(
        self, const uint8_t[::1] pixels not None, truths not None,
        ptrdiff_t start, ptrdiff_t stop, bint mirrored=False,
    ):
        cdef ptrdiff_t example, image, correct = 0
        cdef double loss = 0
        with self.in_use:
            self.take(truths)
            for example in range(start, stop):
                self.check_image(pixels, example)
                self.check_truth(example)
            with nogil:
                for example in range(start, stop):
                    image = (example - start) % self.batch_size
                    if image == 0:
                        self.infer(&pixels[example * self.image_bytes], stop - example, mirrored)
                    self.add_loss(image, example, example, 0, 0, &loss, &correct)
        return loss, correct

    def probabilities(self, const uint8_t[::1] pixels not None, bint mirrored=False):
        if pixels.shape[0] % self.image_bytes:
            raise ValueError("the pixels are not whole images of the network's input shape")
        cdef ptrdiff_t count = pixels.shape[0] // self.image_bytes, example, output
        result = array("f", [0]) * (count * self.classes)
        cdef float[::1] out = result
        with self.in_use, nogil:
            for example in range(count):
                if example % self.batch_size == 0:
                    self.infer(&pixels[example * self.image_bytes], count - example, mirrored)
                self.answer(example % self.batch_size)
                for output in range(self.classes):
                    out[example * self.classes + output] = <float>self.answers[output]
        return result

    def update(self, step):
        cdef Passes passes = self.passes
        cdef float[::1] velocities = self.velocities
        if velocities.shape[0] != passes.weights.shape[0]:
            raise ValueError("there must be one velocity for each parameter")
        cdef muon_job job = muon_job(
            &passes.weights[0], &velocities[0], &passes.weight_gradients[0], passes.matrices,
            descent(step.muon_rate, step.muon_momentum, step.muon_decay),
            step.newton_steps, bool(step.renormalise),
        )
        with self.in_use:
            with nogil:
                passes.share(passes.routines.muon, &job, passes.matrix_count)
            for where in self.output_filters:
                self.nesterov(velocities, where, descent(step.rate, step.momentum, step.decay))
            self.nesterov(velocities, self.norm_parameters, descent(step.rate, step.momentum, 0))

    cdef int nesterov(self, float[::1] velocities, where, descent rule) except -1:
        cdef ptrdiff_t start = where.start, stop = where.stop
        self.passes.routines.nesterov(
            &self.passes.weights[start], &velocities[start], &self.passes.weight_gradients[start],
            stop - start, rule,
        )
        return 0

    cdef int check_image(self, const uint8_t[::1] pixels, ptrdiff_t example) except -1:
        if not 0 <= example < pixels.shape[0] // self.image_bytes:
            raise IndexError(f"there is no example {example}")
        return 0

    cdef int take(self, truths) except -1:
        if self.loss == SOFTMAX:
            self.labels = truths
        else:
            self.targets = truths
        return 0

    cdef int check_truth(self, ptrdiff_t example) except -1:
        if self.loss != SOFTMAX:
            if example >= self.targets.shape[0] // self.classes:
                raise IndexError(f"example {example} has no targets")
        elif example >= self.labels.shape[0]:
            raise IndexError(f"example {example} has no label")
        elif self.labels[example] >= self.classes:
            raise ValueError(f"example {example} has a label for which there is no output")
        return 0

    cdef int place_batch(self, const uint8_t[::1] pixels, const uint32_t[::1] examples) except -1:
        cdef ptrdiff_t image, origin
        if not 0 < examples.shape[0] <= self.batch_size:
            raise ValueError("the batch does not fit the network's buffers")
        for image in range(examples.shape[0]):
            self.check_image(pixels, examples[image])
            origin = examples[image] * self.image_bytes
            self.passes.placements[image] = as_stored(self.input, origin)
        self.input.pixels = &pixels[0]
        return 0

    cdef void infer(self, const uint8_t *pixels, ptrdiff_t left, bint mirrored) noexcept nogil:
        """Sets the logits of a batch's worth of the `left` images at `pixels`."""
        cdef ptrdiff_t images = min(left, self.batch_size), image
        self.input.pixels = pixels
        for image in range(images):
            self.passes.placements[image] = as_stored(self.input, image * self.image_bytes)
        self.passes.forward(images, False, 0)
        self.read_logits(images, False)
        if mirrored:
            for image in range(images):
                mirror(self.input, self.passes.placements + image)
            self.passes.forward(images, False, 0)
            self.read_logits(images, True)

    cdef void read_logits(self, ptrdiff_t images, bint second_view) noexcept nogil:
        cdef const layer *last = self.output
        cdef ptrdiff_t image, output
        cdef float logit
        cdef float *logits
        for image in range(images):
            logits = &self.logits[image * self.classes]
            for output in range(self.classes):
                logit = last.sums[image * last.pitch + output] * last.scale[output]
                logit += last.shift[output]
                logits[output] = (logits[output] + logit) * <float>0.5 if second_view else logit

    cdef void answer(self, ptrdiff_t image) noexcept nogil:
        """Sets `answers`: probabilities, or numbers in the targets' own units."""
        cdef const float *logits = &self.logits[image * self.classes]
        cdef double *answers = &self.answers[0]
        cdef ptrdiff_t output
        cdef double unused
        if self.loss == SOFTMAX:
            softmax(logits, self.classes, 0, 0, answers)
            return
        for output in range(self.classes):
            if self.loss == SQUARED_ERROR:
                squared_error(logits[output], 0, answers + output, &unused)
                answers[output] = self.centres[output] + self.spreads[output] * answers[output]
            else:
                binary_cross_entropy(logits[output], 0, answers + output, &unused)

    cdef void add_loss(
        self, ptrdiff_t image, ptrdiff_t example, ptrdiff_t partner, double mixed,
        double smoothing, double *loss, ptrdiff_t *correct,
    ) noexcept nogil:
        """Also sets `errors`, the logits' gradients. The share `mixed` is the partner's."""
        cdef const float *logits = &self.logits[image * self.classes]
        if self.loss != SOFTMAX:
            loss[0] += self.mean_loss(logits, example, partner, mixed, smoothing, correct)
            return
        cdef ptrdiff_t label = self.labels[example], other = self.labels[partner], output
        cdef double share = (1 - smoothing) * mixed
        correct[0] += most_likely(logits, self.classes) == label
        loss[0] += softmax(logits, self.classes, label, smoothing, &self.answers[0])
        if share:
            loss[0] += share * (<double>logits[label] - logits[other])
        for output in range(self.classes):
            self.errors[output] = self.answers[output] - smoothing / self.classes
        self.errors[label] -= 1 - smoothing - share
        self.errors[other] -= share

    cdef double mean_loss(
        self, const float *logits, ptrdiff_t example, ptrdiff_t partner, double mixed,
        double smoothing, ptrdiff_t *correct,
    ) noexcept nogil:
        """Goes over the targets that are no gap. The gradient is that of their sum."""
        cdef double total = 0, own, other, target, answer
        cdef ptrdiff_t output, known = 0
        cdef bint is_right = self.loss == BINARY_CROSS_ENTROPY
        for output in range(self.classes):
            own = self.targets[example * self.classes + output]
            other = self.targets[partner * self.classes + output]
            self.errors[output] = 0
            if own != own:
                continue
            known += 1
            target = own + mixed * (other - own) if other == other else own
            if self.loss == SQUARED_ERROR:
                target = (target - self.centres[output]) / self.spreads[output]
                total += squared_error(logits[output], target, &answer, &self.errors[output])
            else:
                target += smoothing * (0.5 - target)
                total += binary_cross_entropy(logits[output], target, &answer, &self.errors[output])
                is_right &= (logits[output] > 0) == (own > 0.5)
        correct[0] += is_right
        return total / max(known, 1)

    cdef void set_logit_gradients(self, ptrdiff_t image) noexcept nogil:
        cdef float *gradients = self.output.gradients + image * self.output.pitch
        cdef double error
        cdef ptrdiff_t output
        for output in range(self.classes):
            error = self.errors[output]
            if -NEGLIGIBLE_ERROR < error < NEGLIGIBLE_ERROR:
                error = 0
            gradients[output] = <float>(error / self.batch_size)


cdef const layer_routines *active_routines() except NULL:
    return layer_routines_for(active_path().encode())


def placements(shape, ptrdiff_t images, bint mirrored=False, Stream noise=None, augmentation=None):
    cdef layer image
    image.height, image.width = shape.height, shape.width
    content = bytearray(images * sizeof(placement))
    cdef placement *batch = <placement *><char *>content
    cdef ptrdiff_t number, size = shape.maps * shape.pixels
    for number in range(images):
        batch[number] = as_stored(&image, number * size)
        if mirrored:
            mirror(&image, batch + number)
    if noise is not None:
        augment_batch(&image, batch, images, augmentation.limits(), noise)
    return content


def memory_needed(architecture, batch_size, threads=1):
    return sizeof(float) * Plan(architecture, batch_size, threads, active_routines().width).floats
