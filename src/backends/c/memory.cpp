#include "backends/c/memory.h"

#include <algorithm>
#include <map>

#include "core/sizes.h"

namespace ferrule::c {
namespace {

constexpr size_t kMostGroupedSteps = 16;
constexpr size_t kNoStep = SIZE_MAX;

/// Some bytes of a buffer, and the first and last calls that need them.
struct Piece {
  int64_t begin;
  int64_t end;
  int64_t born;
  int64_t dies;
};

struct Life {
  size_t buffer;
  std::vector<Piece> pieces;
  Piece whole = {};
  int64_t ring_bytes = 0;
  int64_t offset = 0;
};

bool meet(const Piece& a, const Piece& b) { return a.born <= b.dies && b.born <= a.dies; }

/// The lowest offset at which a buffer's pieces are clear of those of the others.
int64_t lowest_offset(const Life& life, std::span<const Life> others) {
  std::vector<std::pair<int64_t, int64_t>> barred;  // Open intervals.
  for (const Life& other : others) {
    if (!meet(life.whole, other.whole)) continue;
    for (const Piece& ours : life.pieces) {
      for (const Piece& theirs : other.pieces) {
        if (!meet(ours, theirs)) continue;
        const int64_t low = other.offset + theirs.begin - ours.end;
        const int64_t high = other.offset + theirs.end - ours.begin;
        if (barred.empty() || low >= barred.back().second || high <= barred.back().first) {
          barred.emplace_back(low, high);
        } else {
          barred.back() = {std::min(low, barred.back().first), std::max(high, barred.back().second)};
        }
      }
    }
  }
  std::ranges::sort(barred);
  int64_t offset = 0;
  for (const auto& [low, high] : barred) {
    if (low < offset && offset < high) offset = round_up(high, kArenaAlignment);
  }
  return offset;
}

/// Places the buffers in turn, and returns the bytes that they take.
int64_t place(std::vector<Life>& lives) {
  int64_t top = 0;
  for (size_t i = 0; i < lives.size(); ++i) {
    lives[i].offset = lowest_offset(lives[i], std::span(lives).first(i));
    top = std::max(top, lives[i].offset + lives[i].whole.end);
  }
  return round_up(top, kArenaAlignment);
}

/// The most bytes that are alive at once.
int64_t peak_of(const std::vector<Life>& lives) {
  std::map<int64_t, int64_t> changes;
  for (const Life& life : lives) {
    for (const Piece& piece : life.pieces) {
      changes[piece.born] += piece.end - piece.begin;
      changes[piece.dies + 1] -= piece.end - piece.begin;
    }
  }
  int64_t alive = 0;
  int64_t peak = 0;
  for (const auto& [time, change] : changes) peak = std::max(peak, alive += change);
  return peak;
}

class Planner {
 public:
  Planner(const std::vector<Step>& steps, std::vector<Buffer>& buffers)
      : steps_(steps), buffers_(buffers), uses_(buffers.size()), peaks_(steps.size()) {
    for (size_t i = 0; i < steps.size(); ++i) {
      for (const size_t buffer : steps[i].writes) uses_[buffer] = {i, i, buffers[buffer].bytes / steps[i].rows};
      for (const Read& read : steps[i].reads) {
        uses_[read.buffer].last = i;
        uses_[read.buffer].is_read_by_rows &= read.line_bytes == uses_[read.buffer].row_bytes;
      }
    }
    for (size_t last = 0; last < steps.size(); ++last) {
      for (size_t more = 0; more <= last && more < kMostGroupedSteps; ++more) {
        if (more > 0 && (steps[last].rows == 1 || steps[last - more].rows == 1)) break;
        peaks_[last].push_back(peak_of(lives_in({group(last - more, last)})));
      }
    }
  }

  Schedule plan() {
    Schedule best = {{}, INT64_MAX};
    // Buffers seldom pack as tightly as their lives allow, so a looser grouping may end up smaller.
    const int64_t least = least_peak();
    for (const int64_t limit : {INT64_MAX, least + least / 2, least + least / 4, least + least / 8, least}) {
      const std::vector<Group> groups = groups_within(limit);
      std::vector<Life> lives = lives_in(groups);
      for (const auto key :
           {+[](const Life& life) { return -life.whole.dies; }, +[](const Life& life) { return -life.whole.end; },
            +[](const Life& life) { return life.whole.born; }}) {
        std::ranges::stable_sort(lives, {}, key);
        const int64_t bytes = place(lives);
        if (bytes >= best.arena_bytes) continue;
        best = {groups, bytes};
        for (const Life& life : lives) {
          buffers_[life.buffer].offset = life.offset;
          buffers_[life.buffer].ring_bytes = life.ring_bytes;
        }
      }
    }
    const auto peak = [&](const Group& group) { return peaks_[group.last][group.last - group.first]; };
    best.fullest_group = std::ranges::max_element(best.groups, {}, peak) - best.groups.begin();
    return best;
  }

 private:
  struct Use {
    size_t writer = kNoStep;
    size_t last = 0;
    int64_t row_bytes = 0;
    bool is_read_by_rows = true;
  };

  /// The rows of a buffer, as its writer made them, that one row of a reader needs.
  std::pair<int64_t, int64_t> rows_read(const Read& read, int64_t row) const {
    const Use& use = uses_[read.buffer];
    if (use.row_bytes == 0) return {0, 0};
    if (read.line_bytes == 0) return {0, steps_[use.writer].rows};
    const auto byte = [&](int64_t line) {
      return std::clamp<int64_t>(line * read.line_bytes, 0, buffers_[read.buffer].bytes);
    };
    const int64_t first = row * read.sweep.step + read.sweep.first;
    return {byte(first) / use.row_bytes, ceil_div(byte(first + read.sweep.count), use.row_bytes)};
  }

  /// Has a step make its rows up to `end`, each after the rows that it needs and no more.
  void pull(Group& group, std::vector<int64_t>& made, size_t step, int64_t end) const {
    for (int64_t& row = made[step - group.first]; row < end; ++row) {
      for (const Read& read : steps_[step].reads) {
        const size_t writer = uses_[read.buffer].writer;
        if (writer >= group.first && writer < step) pull(group, made, writer, rows_read(read, row).second);
      }
      group.calls.push_back({step, row});
    }
  }

  Group group(size_t first, size_t last) const {
    Group group = {first, last};
    std::vector<int64_t> made(last + 1 - first);
    for (size_t step = last + 1; step-- > first;) pull(group, made, step, steps_[step].rows);
    return group;
  }

  /// Makes a buffer a ring, if that is smaller.
  static void wrap(Life& life) {
    size_t held = 1;
    for (size_t row = 0; row < life.pieces.size(); ++row) {
      while (row + held < life.pieces.size() && life.pieces[row + held].born <= life.pieces[row].dies) ++held;
    }
    if (held == life.pieces.size()) return;
    life.whole.end = life.ring_bytes = life.pieces[held].begin;
    life.pieces = {life.whole};
  }

  /// The lives of the arena's buffers while some neighbouring groups run.
  std::vector<Life> lives_in(const std::vector<Group>& groups) const {
    if (groups.empty()) return {};
    std::map<size_t, std::vector<Piece>> pieces;
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      const Use& use = uses_[buffer];
      if (!buffers_[buffer].address.empty() || use.row_bytes == 0) continue;
      if (use.writer > groups.back().last || use.last < groups.front().first) continue;
      const int64_t dies = use.last > groups.back().last ? INT32_MAX : -1;
      for (int64_t row = 0; row < steps_[use.writer].rows; ++row) {
        const int64_t begin = buffers_[buffer].is_scratch ? 0 : row * use.row_bytes;
        pieces[buffer].push_back({begin, begin + use.row_bytes, -1, dies});
      }
    }
    int64_t time = 0;
    const auto touch = [&](size_t buffer, std::pair<int64_t, int64_t> rows, bool writes) {
      const auto found = pieces.find(buffer);
      for (int64_t row = rows.first; found != pieces.end() && row < rows.second; ++row) {
        Piece& piece = found->second[row];
        piece.dies = std::max(piece.dies, time);
        if (writes) piece.born = time;
      }
    };
    for (const Group& group : groups) {
      for (const auto& [step, row] : group.calls) {
        for (const Read& read : steps_[step].reads) touch(read.buffer, rows_read(read, row), false);
        for (const size_t buffer : steps_[step].writes) touch(buffer, {row, row + 1}, true);
        ++time;
      }
    }
    std::vector<Life> lives;
    for (const auto& [buffer, rows] : pieces) {
      Life& life = lives.emplace_back(Life{buffer, rows, {0, rows.back().end, rows.front().born, 0}});
      for (const Piece& piece : rows) life.whole.dies = std::max(life.whole.dies, piece.dies);
      const Use& use = uses_[buffer];
      const auto holds_it = [&](const Group& group) { return group.first <= use.writer && use.last <= group.last; };
      if (use.is_read_by_rows && !buffers_[buffer].is_scratch && std::ranges::any_of(groups, holds_it)) wrap(life);
    }
    return lives;
  }

  /// The lowest peak that any grouping has.
  int64_t least_peak() const {
    std::vector<int64_t> least = {0};
    for (size_t last = 0; last < steps_.size(); ++last) {
      least.push_back(INT64_MAX);
      for (size_t more = 0; more < peaks_[last].size(); ++more)
        least.back() = std::min(least.back(), std::max(least[last - more], peaks_[last][more]));
    }
    return least.back();
  }

  /// The most groups whose peaks are all within a limit.
  std::vector<Group> groups_within(int64_t limit) const {
    std::vector<int64_t> counts(steps_.size() + 1, INT32_MIN);
    std::vector<size_t> firsts(steps_.size());
    counts[0] = 0;
    for (size_t last = 0; last < steps_.size(); ++last) {
      for (size_t more = 0; more < peaks_[last].size(); ++more) {
        if (peaks_[last][more] > limit || counts[last - more] < counts[last + 1]) continue;
        counts[last + 1] = counts[last - more] + 1;
        firsts[last] = last - more;
      }
    }
    std::vector<Group> groups;
    for (size_t end = steps_.size(); end > 0; end = firsts[end - 1]) groups.push_back(group(firsts[end - 1], end - 1));
    std::ranges::reverse(groups);
    return groups;
  }

  const std::vector<Step>& steps_;
  std::vector<Buffer>& buffers_;
  std::vector<Use> uses_;
  std::vector<std::vector<int64_t>> peaks_;  ///< Of each group, by its last step and how many more it has.
};

}  // namespace

Schedule plan_memory(const std::vector<Step>& steps, std::vector<Buffer>& buffers) {
  return Planner(steps, buffers).plan();
}

}  // namespace ferrule::c
