/* Batch norm and activation would wait for memory, and convolution leaves it idle. So convolution
 * fetches the maps that are next, which lie in memory in the order of the nodes. */
#ifndef EXACT_LOOKAHEAD_H
#define EXACT_LOOKAHEAD_H

#include "plane.h"

enum { FORWARDS = 64, BACKWARDS = -64, LOOKAHEAD_LINES = 6000 };

/* Lines that were fetched for an earlier node are not fetched again. */
INLINE void aim(lookahead *ahead, const float *from, int step) {
    const intptr_t here = (intptr_t)from;
    intptr_t fetched = (ahead->next - here) / step;
    if (step != ahead->step || fetched < 0 || fetched > 2 * LOOKAHEAD_LINES) fetched = 0;
    *ahead = (lookahead){here + fetched * step, here + LOOKAHEAD_LINES * step, step};
}

/* A copy for one tile to keep in registers; it stands still once it is far enough ahead. */
INLINE lookahead borrow(const lookahead *ahead) {
    const int arrived = (ahead->stop - ahead->next) * ahead->step <= 0;
    return (lookahead){ahead->next, ahead->stop, arrived ? 0 : ahead->step};
}

INLINE void fetch_line(lookahead *ahead) {
    PREFETCH(ahead->next, 0);
    ahead->next += ahead->step;
}

#endif
