#include "lstm.h"

#include "vector/functions.h"
#include "vector/matrix.h"

/* A vector that straddles two cache lines takes two loads. */
#ifdef _MSC_VER
#define ALIGNED __declspec(align(64))
#else
#define ALIGNED __attribute__((aligned(64)))
#endif

/* The rows from `first` on, as one run of values. */
INLINE float *rows_at(lstm_row *rows, int first) { return (float *)rows + first * BLOCK; }

#include "lstm/forward.h"

#include "lstm/backward.h"

const lstm_routines PATH_TABLE(lstm_routines) = {step, replay, total};
