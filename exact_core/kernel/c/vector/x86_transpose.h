/* Transposes a square of eight floats a side, for both of x86's wide paths. */
#define OWN_TRANSPOSE

INLINE void transpose_square(float *to, ptrdiff_t to_pitch, const float *from,
                             ptrdiff_t from_pitch) {
    UNROLL for (int half = 0; half < 8; half += 4) {
        __m256 rows[4], pairs[4];
        UNROLL for (int i = 0; i < 4; i++) {
            __m256 upper = _mm256_castps128_ps256(_mm_loadu_ps(from + i * from_pitch + half));
            __m128 lower = _mm_loadu_ps(from + (i + 4) * from_pitch + half);
            rows[i] = _mm256_insertf128_ps(upper, lower, 1);
        }
        UNROLL for (int i = 0; i < 2; i++) {
            pairs[i] = _mm256_unpacklo_ps(rows[2 * i], rows[2 * i + 1]);
            pairs[i + 2] = _mm256_unpackhi_ps(rows[2 * i], rows[2 * i + 1]);
        }
        UNROLL for (int i = 0; i < 4; i += 2) {
            float *row = to + (half + i) * to_pitch;
            _mm256_storeu_ps(row, _mm256_shuffle_ps(pairs[i], pairs[i + 1], 0x44));
            _mm256_storeu_ps(row + to_pitch, _mm256_shuffle_ps(pairs[i], pairs[i + 1], 0xee));
        }
    }
}
