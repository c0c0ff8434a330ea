/* Everyday hot loops, on which x86_loops.py tests. No model is trained on this file. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define EACH(i, n) for (size_t i = 0; i < (n); i++)

double norm_squared(const double *x, size_t n) {
    double sum = 0;
    EACH(i, n) sum += x[i] * x[i];
    return sum;
}

void triad(double *restrict out, const double *x, const double *y, double scale, size_t n) {
    EACH(i, n) out[i] = x[i] + scale * y[i];
}

void complex_product(float *restrict out, const float *x, const float *y, size_t n) {
    EACH(i, n) {
        out[2 * i] = x[2 * i] * y[2 * i] - x[2 * i + 1] * y[2 * i + 1];
        out[2 * i + 1] = x[2 * i] * y[2 * i + 1] + x[2 * i + 1] * y[2 * i];
    }
}

void rotate(double *restrict x, double *restrict y, double cosine, double sine, size_t n) {
    EACH(i, n) {
        double old = x[i];
        x[i] = cosine * old + sine * y[i];
        y[i] = cosine * y[i] - sine * old;
    }
}

double sparse_row(const double *values, const int *columns, const double *x, size_t n) {
    double sum = 0;
    EACH(i, n) sum += values[i] * x[columns[i]];
    return sum;
}

void laplacian(float *restrict out, const float *u, size_t row, size_t n) {
    EACH(i, n) out[i] = u[i - 1] + u[i + 1] + u[i - row] + u[i + row] - 4 * u[i];
}

void forward_sweep(double *restrict c, const double *lower, const double *diagonal, size_t n) {
    double last = 0;
    EACH(i, n) c[i] = last = c[i] / (diagonal[i] - lower[i] * last);
}

float gravity(const float *x, const float *y, const float *mass, size_t n) {
    float pull = 0;
    EACH(i, n) {
        float squared = x[i] * x[i] + y[i] * y[i] + 1e-3f;
        pull += mass[i] * x[i] / (squared * sqrtf(squared));
    }
    return pull;
}

double running_variance(const double *x, size_t n) {
    double mean = 0, squares = 0;
    EACH(i, n) {
        double step = x[i] - mean;
        mean += step / (double)(int)(i + 1);
        squares += step * (x[i] - mean);
    }
    return squares;
}

void biquad(float *restrict out, const float *x, size_t n) {
    float first = 0, second = 0;
    EACH(i, n) {
        float y = 0.2f * x[i] + first;
        first = 0.4f * x[i] + 0.6f * y + second;
        second = 0.2f * x[i] - 0.3f * y;
        out[i] = y;
    }
}

void adam(float *restrict w, float *restrict m, float *restrict v, const float *g, size_t n) {
    EACH(i, n) {
        m[i] = 0.9f * m[i] + 0.1f * g[i];
        v[i] = 0.999f * v[i] + 0.001f * g[i] * g[i];
        w[i] -= 0.01f * m[i] / (sqrtf(v[i]) + 1e-8f);
    }
}

void quantise(int8_t *restrict out, const float *x, float scale, size_t n) {
    EACH(i, n) {
        int level = (int)(x[i] * scale);
        out[i] = level > 127 ? 127 : level < -128 ? -128 : level;
    }
}

void to_grey(uint8_t *restrict out, const uint8_t *rgb, size_t n) {
    EACH(i, n) out[i] = (54 * rgb[3 * i] + 183 * rgb[3 * i + 1] + 19 * rgb[3 * i + 2]) >> 8;
}

void mix_audio(int16_t *restrict out, const int16_t *left, const int16_t *right, size_t n) {
    EACH(i, n) out[i] = (left[i] * 23170 + right[i] * 9598) >> 15;
}

void to_upper(char *text, size_t n) {
    EACH(i, n) text[i] -= 32 * (text[i] >= 'a' && text[i] <= 'z');
}

size_t count_lines(const char *text, size_t n) {
    size_t lines = 0;
    EACH(i, n) lines += text[i] == '\n';
    return lines;
}

uint64_t parse_digits(const char *text, size_t n) {
    uint64_t number = 0;
    EACH(i, n) number = 10 * number + (text[i] - '0');
    return number;
}

void zigzag_deltas(uint32_t *restrict out, const int32_t *x, size_t n) {
    EACH(i, n) {
        int32_t delta = x[i + 1] - x[i];
        out[i] = (uint32_t)delta << 1 ^ delta >> 31;
    }
}

void swap_bytes(uint32_t *words, size_t n) {
    EACH(i, n) words[i] = __builtin_bswap32(words[i]);
}

size_t hamming(const uint64_t *x, const uint64_t *y, size_t n) {
    size_t distance = 0;
    EACH(i, n) distance += __builtin_parityl(x[i] ^ y[i]) + __builtin_clzl(x[i] | 1);
    return distance;
}

uint64_t multiply_long(uint64_t *restrict out, const uint64_t *x, uint64_t factor, size_t n) {
    uint64_t carry = 0;
    EACH(i, n) {
        unsigned __int128 product = (unsigned __int128)x[i] * factor + out[i] + carry;
        out[i] = product;
        carry = product >> 64;
    }
    return carry;
}

uint32_t rolling_hash(const uint8_t *text, size_t n) {
    uint64_t hash = 0;
    EACH(i, n) hash = (hash * 257 + text[i]) % 1000000007;
    return hash;
}

void random_numbers(uint32_t *out, uint64_t state, size_t n) {
    EACH(i, n) {
        state = state * 2862933555777941757u + 3037000493u;
        out[i] = (state ^ state >> 22) >> 29;
    }
}

int follow_links(const int *next, int node, size_t n) {
    EACH(i, n) node = next[node];
    return node;
}

void shortest_paths(int *restrict row, const int *through, int to_middle, size_t n) {
    EACH(i, n) row[i] = row[i] < to_middle + through[i] ? row[i] : to_middle + through[i];
}

size_t keep_positive(int *restrict out, const int *x, size_t n) {
    size_t count = 0;
    EACH(i, n) {
        out[count] = x[i];
        count += x[i] > 0;
    }
    return count;
}
