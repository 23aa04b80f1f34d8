/* Reading a layer, which is stored as [image][row][column][map] and keeps only its sums. */

/* A layer's `norm` has a row of each of these, with a number for each map. */
enum { SCALE, SHIFT, MEAN, INVERSE_DEVIATION, SLOPE, OFFSET };
#define OF_MAP(row) norm[(row) * l.maps + map]

typedef struct {
    int image, y, x, map;
} place;

INLINE place place_of(int item, int height, int width, int maps) {
    int pixel = item / maps, row = pixel / width;
    place at = {row / height, row % height, pixel % width, item % maps};
    return at;
}

INLINE int index_of(layer l, int image, int y, int x, int map) {
    return ((image * l.height + y) * l.width + x) * l.maps + map;
}

/* `y` and `x` count from the corner of an edge's padding, which has the value `outside`. */
INLINE float padded_value(edge_plan plan, layer l, READ(float) sums, READ(float) norm, int image,
                          int y, int x, int map, float outside) {
    y -= plan.padding_down, x -= plan.padding_across;
    if (y < 0 || y >= l.height || x < 0 || x >= l.width) return outside;
    float value = fma(sums[index_of(l, image, y, x, map)], OF_MAP(SCALE), OF_MAP(SHIFT));
    return l.relu && value < 0.0f ? 0.0f : value;
}

/* The gradient of a value before ReLU. */
INLINE float passed_gradient(layer l, READ(float) norm, int map, float sum, float gradient) {
    return !l.relu || 0.0f < fma(sum, OF_MAP(SCALE), OF_MAP(SHIFT)) ? gradient : 0.0f;
}

INLINE float sum_gradient(layer l, READ(float) norm, int map, float sum, float of_value) {
    float gradient = passed_gradient(l, norm, map, sum, of_value);
    if (l.norm != NORM_BATCH) return gradient;
    return fma(gradient, OF_MAP(SCALE), fma(sum - OF_MAP(MEAN), OF_MAP(SLOPE), OF_MAP(OFFSET)));
}

/* Whoever comes first to a sum sets it, and the others add to it. */
INLINE void contribute(GLOBAL float *to, float share, int first) {
    *to = first ? share : *to + share;
}

/* The first largest of a list, and its place in it. */
typedef struct {
    float value;
    int winner;
} largest;

INLINE largest larger(largest best, float value, int number) {
    if (number == 0 || best.value < value) best.value = value, best.winner = number;
    return best;
}

/* The vocabulary of c/layers/transforms.h, on single numbers. */
typedef float vec;
#define v_set(a) (a)
#define v_add(a, b) ((a) + (b))
#define v_sub(a, b) ((a) - (b))
#define v_mul(a, b) ((a) * (b))
#define v_scaled_add fma
