"""The two ends of a layer network, which work image by image: placements in, losses out."""

from libc.stddef cimport ptrdiff_t

from exact_core.kernel.elementary cimport exp, log
from exact_core.kernel.layer_routines cimport UNSTRETCHED, layer, placement
from exact_core.kernel.rng cimport Stream


# As Augmentation.limits in layer_spec.py.
cdef struct augmentation_limits:
    unsigned short shift_down, shift_right, stretch_down, stretch_right, erase
    bint flip, turns
    double brightness, contrast, mixup


cdef inline placement as_stored(const layer *image, ptrdiff_t origin) noexcept nogil:
    return placement(
        origin=origin, row_step=image.width, column_step=1, down=0, right=0,
        erase_top=0, erase_bottom=0, erase_left=0, erase_right=0,
        row_pace=UNSTRETCHED, column_pace=UNSTRETCHED, gain=1, contrast=1,
        partner=0, partner_share=0,
    )


cdef inline void mirror(const layer *image, placement *place) noexcept nogil:
    place.origin += (image.width - 1) * place.column_step
    place.column_step = -place.column_step


cdef inline void turn(const layer *image, placement *place, int quarters) noexcept nogil:
    """Turns an image anticlockwise. Only a square one can take an odd number of quarters."""
    if quarters & 1:
        mirror(image, place)
        place.row_step, place.column_step = place.column_step, place.row_step
    if quarters & 2:
        mirror(image, place)
        place.origin += (image.height - 1) * place.row_step
        place.row_step = -place.row_step


cdef inline int around_zero(int most, Stream noise) noexcept nogil:
    return <int>noise.next_below(2 * most + 1) - most if most else 0


cdef inline float around_one(double most, Stream noise) noexcept nogil:
    return <float>(1 + most * (around_zero(1024, noise) / 1024.0))


cdef inline void augment(
    const layer *image, placement *place, augmentation_limits limits, Stream noise
) noexcept nogil:
    cdef ptrdiff_t top, left, change
    if limits.flip and noise.next_below(2):
        mirror(image, place)
    if limits.turns:
        turn(image, place, noise.next_below(4) & (3 if image.height == image.width else 2))
    place.down = around_zero(limits.shift_down, noise)
    place.right = around_zero(limits.shift_right, noise)
    if limits.brightness:
        place.gain = around_one(limits.brightness, noise)
    if limits.erase:
        top = <int>noise.next_below(image.height) - limits.erase // 2
        left = <int>noise.next_below(image.width) - limits.erase // 2
        place.erase_top, place.erase_bottom = max(top, 0), min(top + limits.erase, image.height)
        place.erase_left, place.erase_right = max(left, 0), min(left + limits.erase, image.width)
    change = around_zero(max(limits.stretch_down, limits.stretch_right), noise)
    place.row_pace += change if limits.stretch_down else 0
    place.column_pace += change if limits.stretch_right else 0
    if limits.contrast:
        place.contrast = around_one(limits.contrast, noise)
    if limits.mixup:
        place.partner_share = <float>(limits.mixup * (noise.next_below(1025) / 1024.0))


cdef inline void augment_batch(
    const layer *image, placement *batch, ptrdiff_t images, augmentation_limits limits, Stream noise
) noexcept nogil:
    cdef ptrdiff_t number
    for number in range(images):
        augment(image, batch + number, limits, noise)
        batch[number].partner = (number + 1) % images


cdef inline ptrdiff_t most_likely(const float *logits, ptrdiff_t classes) noexcept nogil:
    """Returns the class with the largest logit. The first wins a tie."""
    cdef ptrdiff_t best = 0, other
    for other in range(1, classes):
        if logits[other] > logits[best]:
            best = other
    return best


cdef inline double softmax(
    const float *logits, ptrdiff_t classes, ptrdiff_t label, double smoothing, double *probabilities
) noexcept nogil:
    """Fills in the probabilities, and returns the cross entropy with label smoothing.

    The smoothing is that of Szegedy et al. (2016).
    """
    cdef double top = logits[most_likely(logits, classes)], total = 0, gaps = 0
    cdef ptrdiff_t output
    for output in range(classes):
        probabilities[output] = exp(logits[output] - top)
        total += probabilities[output]
        gaps += top - logits[output]
    for output in range(classes):
        probabilities[output] /= total
    return log(total) + ((1 - smoothing) * (top - logits[label]) + smoothing * (gaps / classes))
