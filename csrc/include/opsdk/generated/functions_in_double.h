/* The inline functions that are computed in double. That leaves a float digits to spare, so their
 * formulas can be the plain ones. functions.h includes this. */

/* exp(-x * x), which is corrected for the rounding of the square. */
OPSDK_INLINE double opsdk_bell(double x) {
  double square = x * x, high = opsdk_from_bits(opsdk_to_bits(x) >> 27 << 27);
  double lost = (high * high - square) + (x - high) * (x + high);
  return opsdk_exp(-square) * (1 - lost);
}

/* Shepherd and Laframboise (1981) saw that (1 + 2x) exp(x * x) erfc(x) is nearly a polynomial in
 * (x - k) / (x + k). This one is fitted for k = 4, up to 28, where erfc has come to 0. */
OPSDK_INLINE double opsdk_erfc(double x) {
  const double terms[] = {-1.8206098680308682e-09, -1.3670989863347383e-08, -7.71541861441783e-09,
                          1.1534943745754157e-07,  6.270727157198311e-08,   -8.351619688696847e-07,
                          3.0135049944875397e-07,  5.7178872846321855e-06,  -1.1224789135154701e-05,
                          -2.4403169244974074e-05, 0.000150622243948303,    -0.00019925550755614952,
                          -0.00075777334141333,    0.005031969755895426,    -0.016197734059115006,
                          0.03716751556249286,     -0.06633036581152939,    0.09373283499679412,
                          -0.10103906603635213,    0.06809705425473732,     0.01537965210262074,
                          -0.1396211168405629,     1.2329951186255526};
  double size = opsdk_select(fabs(x) > 28, 28, fabs(x)), t = (size - 4) / (size + 4), series = 0;
#pragma GCC unroll 32
  for (int k = 0; k < (int)(sizeof terms / sizeof *terms); ++k)
    series = opsdk_fma(series, t, terms[k]);
  double tail = opsdk_select(x == 0, 1, series / (1 + 2 * size) * opsdk_bell(size));
  return opsdk_select(x < 0, 2 - tail, tail);
}

/* Taylor's series, until 1 - erfc(x) no longer loses digits. */
OPSDK_INLINE double opsdk_erf(double x) {
  double factorial = 87178291200, series = 0;
#pragma GCC unroll 16
  for (int k = 14; k > 0; factorial /= k--)
    series = opsdk_fma(series, -x * x, 1.1283791670955126 / (factorial * (2 * k + 1)));
  double near = opsdk_fma(x, opsdk_fma(series, -x * x, 0.1283791670955126), x);
  return opsdk_select(fabs(x) < 0.75, near, copysign(1 - opsdk_erfc(fabs(x)), x));
}

/* x / 2pi less the nearest integer, for a float of any size. The parts of 1 / 2pi have 28 bits,
 * so their products with x are exact, and whole turns drop out without a trace. */
OPSDK_INLINE double opsdk_turns(float x) {
  const double parts[] = {0x1.45f306cp-3, 0x1.c9c882ap-31,  0x1.4fe13a8p-61,
                          0x1.f47d4dp-88, 0x1.bb81b6cp-115, 0x1.4acc9e21c821p-145};
  double turns = 0;
#pragma GCC unroll 8
  for (int k = 0; k < (int)(sizeof parts / sizeof *parts); ++k) {
    turns = opsdk_fma((double)x, parts[k], turns);
    turns -= rint(turns);
  }
  return turns;
}

/* Taylor's series, for at most a quarter of a turn. */
OPSDK_INLINE double opsdk_sine_of_turns(double turns) {
  double angle = turns * 6.283185307179586, factorial = 6227020800, series = 0;
#pragma GCC unroll 8
  for (int k = 13; k > 0; factorial /= k * (k - 1), k -= 2)
    series = opsdk_fma(series, -angle * angle, 1 / factorial);
  return angle * series;
}

OPSDK_INLINE float opsdk_sinf(float x) {
  double turns = opsdk_turns(x), mirrored = copysign(0.5, turns) - turns;
  float sine = opsdk_sine_of_turns(opsdk_select(fabs(turns) > 0.25, mirrored, turns));
  return opsdk_selectf(x == 0, x, sine);
}

OPSDK_INLINE float opsdk_cosf(float x) { return opsdk_sine_of_turns(0.25 - fabs(opsdk_turns(x))); }
OPSDK_INLINE float opsdk_tanf(float x) { return opsdk_sinf(x) / opsdk_cosf(x); }
OPSDK_INLINE float opsdk_coshf(float x) { return (opsdk_exp(x) + 1 / opsdk_exp(x)) / 2; }

OPSDK_INLINE float opsdk_sinhf(float x) {
  double grown = opsdk_small_expm1(opsdk_selectf(fabsf(x) > 90, 90, fabsf(x)));
  return copysignf((grown + grown / (grown + 1)) / 2, x);
}

OPSDK_INLINE float opsdk_erfcf(float x) { return opsdk_erfc(x); }
OPSDK_INLINE float opsdk_exp2f(float x) { return opsdk_exp(x * 0.6931471805599453); }
OPSDK_INLINE float opsdk_log2f(float x) { return opsdk_log(x) * 1.4426950408889634; }
OPSDK_INLINE float opsdk_log10f(float x) { return opsdk_log(x) * 0.4342944819032518; }

OPSDK_INLINE float opsdk_powf(float x, float y) {
  bool is_whole = rintf(y) == y, is_odd = is_whole & (rintf(y / 2) * 2 != y);
  bool is_unit = (y == 0) | (x == 1) | ((x == -1) & is_whole);
  float size = opsdk_selectf(is_unit, 1, opsdk_exp(y * opsdk_log(fabsf(x))));
  size = opsdk_selectf((x < 0) & (x > -INFINITY) & !is_whole, NAN, size);
  return opsdk_selectf(is_odd, copysignf(size, x), size);
}
