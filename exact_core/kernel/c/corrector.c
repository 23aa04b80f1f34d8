#include "corrector.h"

#include "vector/functions.h"

typedef struct {
    vec parameter, direction, factors[FACTORS];
    vec inputs[INPUTS], gates[GATES], heads[FACTORS];
    vec cell_before[UNITS], squashed_cell[UNITS], hidden[UNITS];
} record;

#include "corrector/forward.h"

#include "corrector/backward.h"

const corrector_routines PATH_TABLE(corrector_routines) = {step, replay, total};
