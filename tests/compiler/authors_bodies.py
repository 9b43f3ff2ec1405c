"""Bodies as authors write them, in the slots that harness.py has."""

PREAMBLE = """
#define EACH(i, count) for (int i = 0; i < (count); ++i)
#define MAX(p, q) ((p) > (q) ? (p) : (q))
#define MIN(p, q) ((p) < (q) ? (p) : (q))
enum { GROUPS = 2 };
static const double coefficients[] = {0.25, -0.5, 0.125, 1};
static inline acc_t softplus(acc_t v) { return v > 20 ? v : log1p(exp(v)); }
static acc_t dot(const acc_t *p, const acc_t *q, int64_t count) {
  acc_t total = 0;
  for (int64_t i = 0; i < count; i++) total += p[i] * q[i];
  return total;
}
static void moments(const acc_t *p, int count, acc_t *mean, acc_t *variance) {
  *mean = *variance = 0;
  EACH(i, count) *mean += p[i] / count;
  EACH(i, count) *variance += (p[i] - *mean) * (p[i] - *mean) / count;
}
static void swap(acc_t *p, acc_t *q) { acc_t held = *p; *p = *q; *q = held; }
"""

BODIES = {
    "group norm": """
        int size = n / GROUPS;
        for (int g = 0; g < GROUPS; ++g) {
          acc_t mean, variance;
          moments(x + g * size, size, &mean, &variance);
          EACH(i, size) out[g * size + i] = (x[g * size + i] - mean) / sqrt(variance + 0.1);
        }""",
    "instance norm": """
        EACH(c, m) {
          acc_t mean, variance;
          moments(a[c], n, &mean, &variance);
          EACH(i, n) mat[c][i] = (a[c][i] - mean) / sqrt(variance + 0.1) * w[c];
        }""",
    "logsumexp": """
        acc_t top = x[0], total = 0;
        for (int i = 1; i < n; i++) top = MAX(top, x[i]);
        EACH(i, n) total += exp(x[i] - top);
        r = top + log(total);""",
    "softmax in its output": """
        acc_t top = -FLT_MAX, total = 0;
        EACH(i, n) if (x[i] > top) top = x[i];
        EACH(i, n) total += out[i] = exp(x[i] - top);
        EACH(i, n) out[i] /= total;""",
    "online softmax": """
        acc_t top = -INFINITY, total = 0;
        EACH(i, n) {
          acc_t next = fmax(top, x[i]);
          total = total * exp(top - next) + exp(x[i] - next);
          top = next;
        }
        EACH(i, n) out[i] = exp(x[i] - top) / total;""",
    "masked softmax": """
        acc_t total = 0;
        for (int i = 0; i <= label; ++i) total += exp(x[i]);
        for (int i = 0; i <= label; ++i) out[i] = exp(x[i]) / total;""",
    "cumsum": "acc_t total = 0; EACH(i, n) out[i] = total += x[i];",
    "cumsum in place": "out[0] = x[0]; for (int i = 1; i < n; ++i) out[i] = out[i-1] + x[i];",
    "cumprod": "acc_t product = 1; EACH(i, n) { product *= x[i]; out[i] = product; }",
    "cummax": "acc_t top = -INFINITY; EACH(i, n) out[i] = top = fmax(top, x[i]);",
    "discounted return": "acc_t g = 0; for (int t = n - 1; t >= 0; t--) out[t] = g = x[t] + s * g;",
    "while": "int i = 0; while (i < n) { out[i] = x[i] * s; i++; }",
    "size_t counter": "for (size_t i = 0; i < n; ++i) out[i] = x[i] * x[n - 1 - i];",
    "unsigned counter": "for (unsigned i = 0; i < n; ++i) r += x[i] * i;",
    "conv1d": "EACH(i, n) EACH(j, m) if (i - j >= 0) out[i] += w[j] * x[i - j];",
    "valid conv1d": """
        for (int i = 0; i + m <= n; ++i) {
          acc_t total = 0;
          EACH(j, m) total += w[j] * x[i + j];
          out[i] = total;
        }""",
    "transposed conv1d": "EACH(i, n) EACH(j, m) if (i + j < n) out[i + j] += w[j] * x[i];",
    "max pool": """
        EACH(i, n / 2) {
          acc_t top = x[2 * i];
          for (int j = 2 * i; j < MIN(2 * i + 3, n); ++j) top = fmax(top, x[j]);
          out[i] = top;
        }""",
    "matvec": "EACH(j, m) col[j] = dot(a[j], x, n);",
    "vecmat": "EACH(j, m) EACH(i, n) out[i] += w[j] * a[j][i];",
    "outer product": "EACH(j, m) EACH(i, n) mat[j][i] = w[j] * x[i];",
    "attention": """
        acc_t scores[m], top = -INFINITY, total = 0;
        EACH(j, m) top = fmax(top, scores[j] = dot(x, a[j], n) / sqrt(n + 1));
        EACH(j, m) total += scores[j] = exp(scores[j] - top);
        EACH(j, m) EACH(i, n) out[i] += scores[j] / total * b[j][i];""",
    "flash attention": """
        acc_t top = -INFINITY, total = 0;
        EACH(j, m) {
          acc_t score = dot(x, a[j], n), next = fmax(top, score);
          acc_t old = exp(top - next), weight = exp(score - next);
          total = total * old + weight;
          EACH(i, n) out[i] = out[i] * old + weight * b[j][i];
          top = next;
        }
        EACH(i, n) out[i] /= total;""",
    "top 1": """
        int best = 0;
        for (int i = 1; i < n; ++i) if (x[i] > x[best]) best = i;
        out[best] = x[best];""",
    "top 2": """
        acc_t first = -9, second = -9;
        EACH(i, n) {
          if (x[i] > first) { second = first; first = x[i]; }
          else if (x[i] > second) second = x[i];
        }
        r = first - second;""",
    "bubble sort": """
        EACH(i, n) out[i] = x[i];
        EACH(i, n) EACH(j, n - 1 - i) if (out[j] > out[j + 1]) swap(&out[j], &out[j + 1]);""",
    "moving average": "acc_t h = x[0]; EACH(i, n) out[i] = h += sigmoid(s) * (x[i] - h);",
    "gated cell": """
        acc_t h = 0;
        EACH(t, n) {
          acc_t z = sigmoid(x[t] + s * h);
          out[t] = h = (1 - z) * h + z * tanh(y[t] + h);
        }""",
    "state space": """
        acc_t h[m];
        EACH(j, m) h[j] = 0;
        EACH(t, n) EACH(j, m) {
          h[j] = exp(-softplus(w[j])) * h[j] + a[j][t] * x[t];
          out[t] += h[j] * b[j][t];
        }""",
    "biquad": """
        EACH(i, n)
          out[i] = x[i] + (i > 0 ? s * out[i - 1] / 2 : 0) - (i > 1 ? out[i - 2] / 4 : 0);""",
    "welford": """
        acc_t mean = 0, squares = 0;
        EACH(i, n) {
          acc_t delta = x[i] - mean;
          mean += delta / (i + 1);
          squares += delta * (x[i] - mean);
        }
        r = squares;""",
    "kahan sum": """
        acc_t lost = 0;
        EACH(i, n) { acc_t v = x[i] - lost, t = r + v; lost = (t - r) - v; r = t; }""",
    "histogram": "EACH(i, n) out[ids[i]] += x[i];",
    "soft histogram": """
        EACH(i, n) {
          if (!(fabs(x[i]) < 1) || m < 2) continue;
          acc_t at = (x[i] + 1) / 2 * (m - 1);
          int low = (int)floor(at);
          col[low] += low + 1 - at;
          col[low + 1] += at - low;
        }""",
    "segment max": "EACH(i, n) out[ids[i]] = fmax(out[ids[i]], x[i]);",
    "embedding bag": "EACH(i, n) EACH(j, m) col[j] += a[j][ids[i]] * x[i];",
    "compaction": "int k = 0; EACH(i, n) if (x[i] > 0) out[k++] = x[i];",
    "horner": """
        EACH(i, n) {
          acc_t p = 0;
          for (int k = 3; k >= 0; --k) p = p * x[i] + coefficients[k];
          out[i] = p;
        }""",
    "newton": "r = 1; EACH(k, 6) r = (r + (s * s + 1) / r) / 2;",
    "newton until close": """
        r = 1;
        EACH(k, 30) {
          acc_t step = (r * r - s * s - 1) / (2 * r);
          if (fabs(step) < 1e-14) break;
          r -= step;
        }""",
    "label smoothing": """
        acc_t total = 0, mean = 0;
        EACH(i, n) { total += exp(x[i]); mean += x[i] / n; }
        r = log(total) - 0.9 * x[label] - 0.1 * mean;""",
    "focal loss": """
        if (label < 0) return;
        acc_t total = 0;
        EACH(i, n) total += exp(x[i]);
        acc_t p = exp(x[label]) / total;
        r = -pow(1 - p, 2.5) * log(p);""",
    "hinge loss": "EACH(i, n) if (i != label) r += fmax(0, 1 - x[label] + x[i]);",
    "huber loss": "EACH(i, n) { acc_t d = fabs(x[i] - y[i]); r += d < 1 ? d * d / 2 : d - 0.5; }",
    "divergence": "EACH(i, n) r += x[i] > 0 ? x[i] * (log(x[i]) - y[i]) : 0;",
    "cosine": "r = dot(x, y, n) / fmax(sqrt(dot(x, x, n) * dot(y, y, n)), 1e-8);",
    "pairwise": "EACH(i, n) for (int j = 0; j < i; ++j) r += hypot(x[i] - x[j], y[i] - y[j]);",
    "interleaved rope": """
        for (int i = 0; i + 1 < n; i += 2) {
          acc_t angle = s * pow(100, -(acc_t)i / n);
          out[i] = x[i] * cos(angle) - x[i + 1] * sin(angle);
          out[i + 1] = x[i] * sin(angle) + x[i + 1] * cos(angle);
        }""",
    "glu": "const acc_t *gate = x + n / 2; EACH(i, n / 2) out[i] = x[i] * sigmoid(gate[i]);",
    "roll": "EACH(i, n) out[(i + 3) % n] = x[i];",
    "quantise": """
        acc_t scale = 1e-3;
        EACH(i, n) scale = fmax(scale, fabs(x[i]) / 127);
        EACH(i, n) out[i] = rint(x[i] / scale) * scale;""",
    "substitution": """
        EACH(i, n) {
          acc_t rest = y[i];
          EACH(j, i) rest -= x[i - j] * out[j] / n;
          out[i] = rest / (2 + x[0]);
        }""",
    "tridiagonal": """
        acc_t upper[n + 1];
        upper[0] = 0;
        EACH(i, n) {
          acc_t pivot = 4 - x[i] * upper[i];
          upper[i + 1] = s / pivot;
          out[i] = (y[i] - (i ? x[i] * out[i - 1] : 0)) / pivot;
        }
        for (int i = n - 2; i >= 0; --i) out[i] -= upper[i + 1] * out[i + 1];""",
    "time warping": """
        EACH(j, m) EACH(i, n) {
          acc_t up = j ? mat[j - 1][i] : 9, left = i ? mat[j][i - 1] : 9;
          mat[j][i] = (w[j] - x[i]) * (w[j] - x[i]) + (i || j ? fmin(up, left) : 0);
        }""",
    "blocks": """
        for (int start = 0; start < n; start += 4) {
          int stop = start + 4 < n ? start + 4 : n;
          acc_t top = 0;
          for (int i = start; i < stop; ++i) top = fmax(top, fabs(x[i]));
          for (int i = start; i < stop; ++i) out[i] = x[i] / (top + 1);
        }""",
    "two ends": "for (int i = 0, j = n - 1; i < n; ++i, --j) out[j] = x[i];",
    "remainder loop": """
        int i = 0;
        for (; i + 2 <= n; i += 2) r += x[i] * x[i + 1];
        for (; i < n; ++i) r += x[i];""",
    "first positive": "int i; for (i = 0; i < n; ++i) if (x[i] > 0) break; r = i < n ? x[i] : s;",
}

REFUSED = {
    "countdown": "acc_t g = 0; for (int t = n; t-- > 0;) out[t] = g = x[t] + s * g;",
    "memset": "acc_t h[m]; memset(h, 0, sizeof h); EACH(t, n) EACH(j, m) r += h[j] += a[j][t];",
    "memcpy": "memcpy(out, x, n * sizeof(acc_t)); EACH(i, n) out[i] *= s;",
    "table length": """
        EACH(k, sizeof coefficients / sizeof coefficients[0]) r = r * s + coefficients[k];""",
    "ends that meet": "for (int i = 0, j = n - 1; i < j; ++i, --j) r += x[i] * x[j];",
    "chosen pointer": "const acc_t *p = s > 0 ? x : y; EACH(i, n) out[i] = p[i] * s;",
    "walking pointer": "const acc_t *p = x; EACH(i, n) r += *p++;",
}
