/* Winograd's F(4, 3) along one axis, and the transpose of each transform for the gradients.
 *
 * The six points are 0, P, -P, Q, -Q and infinity. These P and Q round half as much as the usual
 * 1 and 2, and their powers are exact. The order of operations is part of the arithmetic.
 *
 * The OpenCL kernels use this file too, so whoever includes it supplies the vocabulary. */
#ifndef EXACT_LAYERS_TRANSFORMS_H
#define EXACT_LAYERS_TRANSFORMS_H

enum { TAPS = 3, CELL = 4, SPAN = 6, POINTS = SPAN * SPAN };

#define P 0.625f
#define Q 1.5f
#define PP (P * P)
#define QQ (Q * Q)
#define AT_ZERO (1 / (PP * QQ))
#define AT_P (1 / (2 * PP * (PP - QQ)))
#define AT_Q (1 / (2 * QQ * (QQ - PP)))

/* The values at a point and at its negative, from the even and the odd powers' shares. */
INLINE void both_signs(vec even, vec odd, float point, vec pair[2]) {
    pair[0] = v_scaled_add(odd, point, even);
    pair[1] = v_scaled_add(odd, -point, even);
}

INLINE void pixels_to_points(const vec d[SPAN], vec t[SPAN]) {
    t[0] = v_scaled_add(d[0], PP * QQ, v_scaled_add(d[2], -(PP + QQ), d[4]));
    both_signs(v_scaled_add(d[2], -QQ, d[4]), v_scaled_add(d[1], -QQ, d[3]), P, t + 1);
    both_signs(v_scaled_add(d[2], -PP, d[4]), v_scaled_add(d[1], -PP, d[3]), Q, t + 3);
    t[5] = v_scaled_add(d[1], PP * QQ, v_scaled_add(d[3], -(PP + QQ), d[5]));
}

INLINE void points_to_pixels(const vec t[SPAN], vec d[SPAN]) {
    vec p_even = v_add(t[1], t[2]), p_odd = v_mul(v_sub(t[1], t[2]), v_set(P));
    vec q_even = v_add(t[3], t[4]), q_odd = v_mul(v_sub(t[3], t[4]), v_set(Q));
    d[0] = v_mul(t[0], v_set(PP * QQ));
    d[1] = v_scaled_add(p_odd, -QQ, v_scaled_add(q_odd, -PP, v_mul(t[5], v_set(PP * QQ))));
    d[2] = v_scaled_add(p_even, -QQ, v_scaled_add(q_even, -PP, v_mul(t[0], v_set(-(PP + QQ)))));
    d[3] = v_scaled_add(t[5], -(PP + QQ), v_add(p_odd, q_odd));
    d[4] = v_add(t[0], v_add(p_even, q_even));
    d[5] = t[5];
}

INLINE void points_to_outputs(const vec t[SPAN], vec y[CELL]) {
    vec p_even = v_add(t[1], t[2]), p_odd = v_sub(t[1], t[2]);
    vec q_even = v_add(t[3], t[4]), q_odd = v_sub(t[3], t[4]);
    y[0] = v_add(t[0], v_add(p_even, q_even));
    y[1] = v_scaled_add(p_odd, P, v_mul(q_odd, v_set(Q)));
    y[2] = v_scaled_add(p_even, PP, v_mul(q_even, v_set(QQ)));
    y[3] = v_scaled_add(p_odd, P * PP, v_scaled_add(q_odd, Q * QQ, t[5]));
}

INLINE void outputs_to_points(const vec y[CELL], vec t[SPAN]) {
    t[0] = y[0];
    both_signs(v_scaled_add(y[2], PP, y[0]), v_scaled_add(y[3], PP, y[1]), P, t + 1);
    both_signs(v_scaled_add(y[2], QQ, y[0]), v_scaled_add(y[3], QQ, y[1]), Q, t + 3);
    t[5] = y[3];
}

INLINE void taps_to_points(const vec g[TAPS], vec t[SPAN]) {
    t[0] = v_mul(g[0], v_set(AT_ZERO));
    both_signs(v_scaled_add(g[2], PP, g[0]), g[1], P, t + 1);
    both_signs(v_scaled_add(g[2], QQ, g[0]), g[1], Q, t + 3);
    UNROLL for (int i = 1; i < 5; i++) t[i] = v_mul(t[i], v_set(i < 3 ? AT_P : AT_Q));
    t[5] = g[2];
}

INLINE void points_to_taps(const vec t[SPAN], vec g[TAPS]) {
    vec p_even = v_mul(v_add(t[1], t[2]), v_set(AT_P));
    vec p_odd = v_mul(v_sub(t[1], t[2]), v_set(AT_P));
    vec q_even = v_mul(v_add(t[3], t[4]), v_set(AT_Q));
    vec q_odd = v_mul(v_sub(t[3], t[4]), v_set(AT_Q));
    g[0] = v_scaled_add(t[0], AT_ZERO, v_add(p_even, q_even));
    g[1] = v_scaled_add(p_odd, P, v_mul(q_odd, v_set(Q)));
    g[2] = v_scaled_add(p_even, PP, v_scaled_add(q_even, QQ, t[5]));
}

#undef P
#undef Q
#undef PP
#undef QQ
#undef AT_ZERO
#undef AT_P
#undef AT_Q

/* Transforms a square of `ins` vectors a side into one of `outs`: first each column, then each row.
 * READ is an expression in `y` and `x`, and WRITE a statement in those and `value`. */
#define TRANSFORM(along_axis, ins, outs, READ, WRITE)                       \
    do {                                                                    \
        vec halfway[outs][ins], before[ins], after[outs];                   \
        UNROLL for (int x = 0; x < ins; x++) {                              \
            UNROLL for (int y = 0; y < ins; y++) before[y] = READ;          \
            along_axis(before, after);                                      \
            UNROLL for (int y = 0; y < outs; y++) halfway[y][x] = after[y]; \
        }                                                                   \
        UNROLL for (int y = 0; y < outs; y++) {                             \
            along_axis(halfway[y], after);                                  \
            UNROLL for (int x = 0; x < outs; x++) {                         \
                vec value = after[x];                                       \
                WRITE;                                                      \
            }                                                               \
        }                                                                   \
    } while (0)

#endif
