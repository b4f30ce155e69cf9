/* Boxes and regions. Their geometry is in float32 whatever the type, as the formats' runtimes have it. */
#include "scalar.c"

/* The intersection of two boxes over their union. The offset is added to widths and heights. */
static inline float fr_overlap_T(const fr_T* a, const fr_T* b, float offset) {
  float shared = 1, first = 1, second = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const float a_low = (float)a[axis], a_high = (float)a[axis + 2];
    const float b_low = (float)b[axis], b_high = (float)b[axis + 2];
    const float side = (b_high < a_high ? b_high : a_high) - (a_low < b_low ? b_low : a_low);
    if (side < 0) return 0;
    shared *= side + offset;
    first *= a_high - a_low + offset;
    second *= b_high - b_low + offset;
  }
  return shared > 0 ? shared / (first + second - shared) : 0;
}

typedef struct fr_candidate_T {
  fr_T score;
  int32_t label, index;
  int32_t compared; /* With so many of the kept boxes. */
} fr_candidate_T;

static inline bool fr_is_better_T(const fr_candidate_T* a, const fr_candidate_T* b) {
  return a->score != b->score ? a->score > b->score : a->label != b->label ? a->label < b->label : a->index < b->index;
}

/* Moves a candidate down a heap that has the best one first. */
static inline void fr_sink_T(fr_candidate_T* heap, int size, int at) {
  for (int child; (child = 2 * at + 1) < size; at = child) {
    if (child + 1 < size && fr_is_better_T(heap + child + 1, heap + child)) ++child;
    if (!fr_is_better_T(heap + child, heap + at)) return;
    const fr_candidate_T moved = heap[at];
    heap[at] = heap[child];
    heap[child] = moved;
  }
}

/* How non-maximum suppression is done in one image. */
typedef struct fr_suppression_T {
  int boxes, classes;
  int class_stride; /* Between the corners of one class and the next, or 0 if they share them. */
  int background;
  int most_candidates, most_per_class, most_per_image;
  bool keeps_threshold_score, by_score;
  float eta, pixel_offset, overlap_threshold;
  fr_T score_threshold, sigma;
} fr_suppression_T;

static inline bool fr_passes_T(const fr_suppression_T* how, fr_T score) {
  return score > how->score_threshold || (how->keeps_threshold_score && score == how->score_threshold);
}

/* Moves the boxes of one class that stay from the heap to `kept`, and returns how many they are. A candidate whose
 * score has decayed stays on the heap, and later meets only the boxes that were kept since. */
static inline int fr_select_T(fr_candidate_T* kept, fr_candidate_T* heap, int size, const fr_T* corners,
                              const fr_suppression_T* how) {
  float threshold = how->overlap_threshold;
  int count = 0, seen = 0;
  for (int at = size / 2; at-- > 0;) fr_sink_T(heap, size, at);
  while (size > 0 && count < how->most_per_class) {
    const fr_T score = heap->score;
    bool survives = heap->compared > 0 || seen++ < how->most_candidates;
    for (; survives && heap->compared < count; ++heap->compared) {
      const fr_T* const other = corners + 4 * kept[heap->compared].index;
      const float overlap = fr_overlap_T(corners + 4 * heap->index, other, how->pixel_offset);
      if (how->sigma > 0) heap->score *= (fr_T)expf(-0.5f * overlap * overlap / (float)how->sigma);
      survives = !(overlap > threshold) && fr_passes_T(how, heap->score);
    }
    const bool is_kept = survives && heap->score == score;
    if (is_kept) kept[count++] = *heap;
    if (is_kept && how->eta < 1 && threshold > 0.5f) threshold *= how->eta;
    if (is_kept || !survives) *heap = heap[--size];
    fr_sink_T(heap, size, 0);
  }
  return count;
}

/* Inserts a candidate among `count` that are in order, of which the first `most` stay. */
static inline void fr_insert_T(fr_candidate_T* list, int count, int most, fr_candidate_T next, bool by_score) {
  for (; count > 0; --count) {
    const fr_candidate_T* const before = list + count - 1;
    if (by_score ? !fr_is_better_T(&next, before) : next.label >= before->label) break;
    if (count < most) list[count] = *before;
  }
  if (count < most) list[count] = next;
}

/* Finds the boxes of one image, and returns how many they are. They come first in `memory`, which has room for
 * `most_per_image`, `most_per_class` and `boxes` candidates. */
static inline int fr_suppress_T(fr_candidate_T* memory, const fr_T* corners, const fr_T* scores,
                                const fr_suppression_T* how) {
  fr_candidate_T *const kept = memory + how->most_per_image, *const heap = kept + how->most_per_class;
  int count = 0;
  for (int label = 0; label < how->classes; ++label) {
    int size = 0;
    for (int index = 0; index < how->boxes && label != how->background; ++index) {
      const fr_candidate_T candidate = {scores[label * how->boxes + index], label, index, 0};
      if (fr_passes_T(how, candidate.score)) heap[size++] = candidate;
    }
    size = fr_select_T(kept, heap, size, corners + label * how->class_stride, how);
    for (int i = 0; i < size; ++i) {
      fr_insert_T(memory, count, how->most_per_image, kept[i], true);
      count = fr_min(count + 1, how->most_per_image);
    }
  }
  for (int i = 1; i < count && !how->by_score; ++i) fr_insert_T(memory, i, count, memory[i], false);
  return count;
}

/* Lists the boxes that stay in all images, and returns how many they are. */
static inline int fr_detect_T(int64_t* images, int64_t* labels, int64_t* indices, fr_T* kept_scores, fr_T* kept_corners,
                              int64_t* counts, void* memory, const fr_T* corners, const fr_T* scores, int batch,
                              const fr_suppression_T* how) {
  fr_candidate_T* const found = (fr_candidate_T*)memory;
  int total = 0;
  for (int image = 0; image < batch; ++image) {
    counts[image] = fr_suppress_T(found, corners, scores, how);
    for (const fr_candidate_T* box = found; box < found + counts[image]; ++box, ++total) {
      images[total] = image;
      labels[total] = box->label;
      indices[total] = box->index;
      kept_scores[total] = box->score;
      memcpy(kept_corners + 4 * total, corners + box->label * how->class_stride + 4 * box->index, 4 * sizeof(fr_T));
    }
    corners += how->class_stride > 0 ? how->classes * how->class_stride : 4 * how->boxes;
    scores += how->classes * how->boxes;
  }
  return total;
}

/* The nearest whole number from 0 to `most`, or 0 for NaN. */
static inline int fr_pixel(float x, int most) { return x >= (float)most ? most : x > 0 ? (int)(x + 0.5f) : 0; }

/* The whole pixels [span[0], span[1]) of one of the `cells` between two corners. */
static inline void fr_cell_span(int* span, float start, float end, int cell, int cells, int size) {
  const float first = roundf(start), width = fmaxf(roundf(end) - first + 1, 1) / (float)cells;
  span[0] = fr_pixel(floorf((float)cell * width) + first, size);
  span[1] = fr_pixel(ceilf((float)(cell + 1) * width) + first, size);
}

/* Pools a region of one picture to the largest pixel of each cell. An empty cell is 0. */
static inline void fr_roi_max_T(fr_T* cells, int rows, int columns, const fr_T* picture, int height, int width,
                                const fr_T* corners, float scale) {
  for (int cell = 0; cell < rows * columns; ++cell) {
    int down[2], across[2];
    fr_cell_span(down, (float)corners[1] * scale, (float)corners[3] * scale, cell / columns, rows, height);
    fr_cell_span(across, (float)corners[0] * scale, (float)corners[2] * scale, cell % columns, columns, width);
    cells[cell] = down[0] < down[1] && across[0] < across[1] ? -(fr_T)INFINITY : 0;
    for (int y = down[0]; y < down[1]; ++y) {
      for (int x = across[0]; x < across[1]; ++x) {
        if (picture[y * width + x] > cells[cell]) cells[cell] = picture[y * width + x];
      }
    }
  }
}

/* The points of one cell along one axis. Of a huge region, only those near the picture are visited. */
typedef struct fr_points {
  float origin, width, count;
  int first, end;
} fr_points;

static inline fr_points fr_cell_points(float start, float end, int cell, int cells, int size, int samples,
                                       bool half_pixel) {
  fr_points points;
  if (half_pixel) start -= 0.5f, end -= 0.5f;
  points.width = (half_pixel ? end - start : fmaxf(end - start, 1)) / (float)cells;
  points.origin = start + (float)cell * points.width;
  points.count = samples > 0 ? (float)samples : ceilf(points.width);
  points.first = points.count > 1024 ? fr_pixel(-points.origin / (points.width / points.count) - 4, 1 << 30) : 0;
  points.end = fr_min(fr_pixel(points.count, 1 << 30), points.first + 1024 + 2 * size);
  return points;
}

/* Where a point lies on a picture's axis, or -1 if it is outside. */
static inline float fr_point(const fr_points* points, int number, int size) {
  const float at = points->origin + ((float)number + 0.5f) * points->width / points->count;
  return at >= -1 && at <= (float)size && size > 0 ? fminf(fmaxf(at, 0), (float)(size - 1)) : -1;
}

/* Pools a region of one picture over a grid of interpolated points in each cell: to their mean, or to the largest
 * weighted pixel that they read. Points outside the picture are zeros. */
static inline void fr_roi_align_T(fr_T* cells, int rows, int columns, const fr_T* picture, int height, int width,
                                  const fr_T* corners, float scale, int samples, bool half_pixel, bool takes_mean) {
  for (int cell = 0; cell < rows * columns; ++cell) {
    const fr_points down = fr_cell_points((float)corners[1] * scale, (float)corners[3] * scale, cell / columns, rows,
                                          height, samples, half_pixel);
    const fr_points across = fr_cell_points((float)corners[0] * scale, (float)corners[2] * scale, cell % columns,
                                            columns, width, samples, half_pixel);
    fr_T total = 0, largest = -(fr_T)INFINITY;
    int inside = 0;
    for (int i = down.first; i < down.end; ++i) {
      for (int j = across.first; j < across.end; ++j) {
        const float y = fr_point(&down, i, height), x = fr_point(&across, j, width);
        if (y < 0 || x < 0) continue;
        ++inside;
        for (int tap = 0; tap < 4; ++tap) {
          const fr_T low = (fr_T)(y - (float)(int)y), right = (fr_T)(x - (float)(int)x);
          const int at = fr_min((int)y + tap / 2, height - 1) * width + fr_min((int)x + tap % 2, width - 1);
          const fr_T term = picture[at] * (tap / 2 ? low : 1 - low) * (tap % 2 ? right : 1 - right);
          total += term;
          if (term > largest) largest = term;
        }
      }
    }
    const float points = down.count * across.count;
    if (largest < 0 && (float)inside < points) largest = 0;
    cells[cell] = inside == 0 ? 0 : takes_mean ? total / (fr_T)points : largest;
  }
}
