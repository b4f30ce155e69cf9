/* Sorting, searching and counting. */
#include "scalar.c"

/* Gives the first `kept` of some elements that lie `stride` apart, in order, with their indices. Each is inserted among
 * the best so far, which needs no memory but the results. */
static inline void fr_sort_T(fr_T* values, int64_t* indices, const fr_T* x, int count, int kept, int stride,
                             bool descending) {
  for (int i = 0; i < count && kept > 0; ++i) {
    const fr_T next = x[i * stride];
    int place = fr_min(i, kept);
    for (; place > 0; --place) {
      const fr_T before = values[(place - 1) * stride];
      if (!(descending ? fr_precedes_T(before, next) : fr_precedes_T(next, before))) break;
      if (place < kept) values[place * stride] = before, indices[place * stride] = indices[(place - 1) * stride];
    }
    if (place < kept) values[place * stride] = next, indices[place * stride] = i;
  }
}

/* Below zero if the first row comes before the second, and zero if they are equal. */
static inline int fr_compare_rows_T(const fr_T* x, int first, int second, int width) {
  for (int i = 0; i < width; ++i) {
    const fr_T ours = x[first * width + i], theirs = x[second * width + i];
    if (fr_precedes_T(ours, theirs)) return -1;
    if (fr_precedes_T(theirs, ours)) return 1;
  }
  return 0;
}

/* Groups equal rows, and returns how many groups there are. */
static inline int fr_unique_T(int64_t* firsts, int64_t* group_of, int64_t* sizes, const fr_T* x, int rows, int width,
                              bool sorted) {
  int groups = 0;
  for (int row = 0; row < rows; ++row) {
    int place = 0, order = 1;
    for (; place < groups; ++place) {
      order = fr_compare_rows_T(x, row, (int)firsts[place], width);
      if (order == 0 || (sorted && order < 0)) break;
    }
    if (order == 0) continue;
    for (int later = groups++; later > place; --later) firsts[later] = firsts[later - 1];
    firsts[place] = row;
  }
  for (int group = 0; group < groups; ++group) sizes[group] = 0;
  for (int row = 0; row < rows; ++row) {
    int group = 0;
    while (fr_compare_rows_T(x, row, (int)firsts[group], width) != 0) ++group;
    ++sizes[group_of[row] = group];
  }
  return groups;
}

/* Lists the places that are true, and returns how many there are. */
static inline int fr_nonzero(int64_t* places, const bool* x, int count) {
  int found = 0;
  for (int i = 0; i < count; ++i) {
    if (x[i]) places[found++] = i;
  }
  return found;
}

/* The place of a number among sorted keys, or the number of keys if it is not one. */
static inline int fr_search_T(fr_T x, const fr_T* keys, int count) {
  int low = 0;
  for (int high = count; low < high;) {
    const int middle = low + (high - low) / 2;
    if (fr_precedes_T(keys[middle], x)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < count && !fr_precedes_T(x, keys[low]) ? low : count;
}

/* Counts the runs of tokens that lie up to `most_skipped` others apart. `runs` has, for one after another, its length,
 * its place among the counts, and its tokens; a length of zero ends them. */
static inline void fr_count_ngrams(float* counts, int width, const int64_t* tokens, int length, const int64_t* runs,
                                   int most_skipped) {
  for (int i = 0; i < width; ++i) counts[i] = 0;
  for (; runs[0] > 0; runs += 2 + runs[0]) {
    const int size = (int)runs[0], widest = size == 1 ? 1 : fr_min(most_skipped + 1, (length - 1) / (size - 1));
    for (int step = 1; step <= widest; ++step) {
      for (int start = 0; start + (size - 1) * step < length; ++start) {
        int matched = 0;
        while (matched < size && tokens[start + matched * step] == runs[2 + matched]) ++matched;
        if (matched == size) ++counts[runs[1]];
      }
    }
  }
}
