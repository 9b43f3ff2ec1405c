/* A box is copied plane by plane, and each kind of plane has a loop for each element size. */
#include "runtime/box.h"

#include <stdbool.h>
#include <string.h>

#include "runtime/cache.h"
#include "runtime/sizes.h"
#include "runtime/transpose.h"

typedef opsdk_box_axis axis;

enum { VECTOR = 16, SHORT_AXIS = 8, PREFETCH_LINES = 16 };

SPECIALISED void copy_line(char *restrict to, const char *restrict from, int64_t size, axis line) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < line.length; ++i) memcpy(to + i * line.to, from + i * line.from, size);
}

/* With constant strides the compiler can vectorise. */
SPECIALISED void copy_stepping(char *restrict to, const char *restrict from, int64_t size,
                               int64_t length, int64_t step) {
  for (int64_t i = 0; i < length; ++i) memcpy(to + i * size, from + i * step * size, size);
}

SPECIALISED void copy_lines(char *to, const char *from, int64_t size, axis inner, axis outer) {
  bool vectorises = size < VECTOR && inner.to == size;
  for (int64_t i = 0; i < outer.length; ++i, to += outer.to, from += outer.from) {
    if (vectorises && inner.from == -size) {
      copy_stepping(to, from, size, inner.length, -1);
    } else if (vectorises && inner.from == 2 * size) {
      copy_stepping(to, from, size, inner.length, 2);
    } else {
      copy_line(to, from, size, inner);
    }
  }
}

/* Fills each line with its one source element, writing `bytes` for it. The excess lands on the next
 * line before that is written, or in the slack. */
SPECIALISED void spread(char *restrict to, const char *restrict from, int64_t size, int64_t bytes,
                        axis outer) {
  for (int64_t i = 0; i < outer.length; ++i, to += outer.to, from += outer.from) {
    char pattern[VECTOR];
    for (int64_t at = 0; at < VECTOR; at += size) memcpy(pattern + at, from, size);

#pragma GCC unroll 4
    for (int64_t at = 0; at < bytes; at += VECTOR) memcpy(to + at, pattern, VECTOR);
  }
}

/* The source is contiguous along `read`, and the destination along `written`. */
SPECIALISED void transpose(char *to, const char *from, int64_t size, axis read, axis written) {
  int64_t side = SQUARE_BYTES / size;
  for (int64_t next = 0; next < written.length; next += side) {
    int64_t i = min64(next, written.length - side); /* the last squares overlap their neighbours */
    /* The hardware does not look ahead across lines that lie so far apart. */
    for (int64_t line = next + PREFETCH_LINES;
         line < min64(next + PREFETCH_LINES + side, written.length); ++line) {
      for (int64_t at = 0; at < read.length * size; at += CACHE_LINE) {
        __builtin_prefetch(from + line * written.from + at, 0, 2);
      }
    }
    for (int64_t along = 0; along < read.length; along += side) {
      int64_t j = min64(along, read.length - side);
      transpose_square(to + i * size + j * read.to, read.to, from + i * written.from + j * size,
                       written.from, size);
    }
  }
}

SPECIALISED void copy_sized(char *to, const char *from, int64_t size, axis inner, axis outer) {
  if (inner.from == 0 && inner.to == size && outer.to == inner.length * size) {
    if (outer.to <= VECTOR) {
      spread(to, from, size, VECTOR, outer);
    } else if (outer.to <= 2 * VECTOR) {
      spread(to, from, size, 2 * VECTOR, outer);
    } else if (outer.to <= 4 * VECTOR) {
      spread(to, from, size, 4 * VECTOR, outer);
    } else {
      spread(to, from, size, round_up(outer.to, 4 * VECTOR), outer);
    }
    return;
  }
  axis read = inner.from == size ? inner : outer, written = inner.from == size ? outer : inner;
  if (read.from == size && written.to == size &&
      min64(read.length, written.length) * size >= SQUARE_BYTES) {
    transpose(to, from, size, read, written);
    return;
  }
  bool transposed = abs64(outer.from) + abs64(outer.to) < abs64(inner.from) + abs64(inner.to);
  if (inner.length < SHORT_AXIS ? outer.length > inner.length
                                : transposed && outer.length >= SHORT_AXIS) {
    copy_lines(to, from, size, outer, inner);
  } else {
    copy_lines(to, from, size, inner, outer);
  }
}

/* A short copy as two that overlap, which is much cheaper than a call. */
SPECIALISED void copy_ends(char *to, const char *from, int64_t size, int64_t part) {
  memcpy(to, from, part);
  memcpy(to + size - part, from + size - part, part);
}

static void copy_any_size(char *to, const char *from, int64_t size, axis inner, axis outer) {
  for (int64_t i = 0; i < outer.length; ++i) {
    for (int64_t j = 0; j < inner.length; ++j) {
      char *target = to + i * outer.to + j * inner.to;
      const char *source = from + i * outer.from + j * inner.from;
      if (size > 32) {
        memcpy(target, source, size);
      } else if (size > 16) {
        copy_ends(target, source, size, 16);
      } else if (size > 8) {
        copy_ends(target, source, size, 8);
      } else if (size > 4) {
        copy_ends(target, source, size, 4);
      } else {
        copy_ends(target, source, size, 2);
      }
    }
  }
}

static void copy_plane(char *to, const char *from, int64_t size, axis inner, axis outer) {
  if (size == 1) {
    copy_sized(to, from, 1, inner, outer);
  } else if (size == 2) {
    copy_sized(to, from, 2, inner, outer);
  } else if (size == 4) {
    copy_sized(to, from, 4, inner, outer);
  } else if (size == 8) {
    copy_sized(to, from, 8, inner, outer);
  } else if (size == 16) {
    copy_sized(to, from, 16, inner, outer);
  } else {
    copy_any_size(to, from, size, inner, outer);
  }
}

static void copy_planes(char *to, const char *from, int64_t size, const axis *axes, int32_t rank) {
  if (rank <= 2) {
    const axis single = {1, size, size};
    axis inner = rank > 0 ? axes[0] : single;
    copy_plane(to, from, size, inner, rank > 1 ? axes[1] : (axis){1, inner.length * size, 0});
    return;
  }
  axis last = axes[rank - 1];
  for (int64_t i = 0; i < last.length; ++i) {
    copy_planes(to + i * last.to, from + i * last.from, size, axes, rank - 1);
  }
}

/* Drops the axes of length 1, and merges those that continue one another on both sides. */
static int32_t simplify(axis *axes, int32_t rank) {
  int32_t kept = 0;
  for (int32_t d = 0; d < rank; ++d) {
    if (axes[d].length == 1) continue;
    axis *last = kept > 0 ? &axes[kept - 1] : NULL;
    if (last && axes[d].to == last->to * last->length &&
        axes[d].from == last->from * last->length) {
      last->length *= axes[d].length;
    } else {
      axes[kept++] = axes[d];
    }
  }
  return kept;
}

void opsdk_copy_box(char *to, const char *from, int64_t size, axis *axes, int32_t rank) {
  rank = simplify(axes, rank);
  if (rank > 0 && axes[0].to == size && axes[0].from == size) {
    size *= axes[0].length; /* a contiguous line is one large element */
    ++axes, --rank;
  }
  /* A tiny plane would not repay its call, so it takes the longest axis instead. */
  if (rank > 2 && axes[0].length * axes[1].length < SHORT_AXIS * SHORT_AXIS) {
    int32_t longest = 1;
    for (int32_t d = 2; d < rank; ++d) {
      if (axes[d].length > axes[longest].length) longest = d;
    }
    axis second = axes[1];
    axes[1] = axes[longest];
    axes[longest] = second;
  }
  copy_planes(to, from, size, axes, rank);
}
