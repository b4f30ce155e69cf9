#include "ops/regex.h"

#include <algorithm>
#include <array>
#include <map>

#include "ir/eval.h"
#include "ops/strings.h"

namespace ferrule {
namespace {

using Step = MatchRegex::Step;
using Steps = std::vector<Step>;
using Ranges = decltype(Step::ranges);
using enum Step::Kind;

constexpr wchar_t kLastLetter = 0x10FFFF;
constexpr int kMostRepeats = 1000;
constexpr int kMaxNesting = 100;
constexpr size_t kMostSteps = 20'000;
constexpr size_t kLongestPattern = 4096;

Ranges word_letters() { return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}; }

bool holds(const Ranges& ranges, wchar_t x) {
  return std::ranges::any_of(ranges, [x](const auto& range) { return range.first <= x && x <= range.second; });
}

Ranges complement(Ranges ranges) {
  std::ranges::sort(ranges);
  Ranges gaps;
  wchar_t next = 0;
  for (const auto& [first, last] : ranges) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = std::max<wchar_t>(next, last + 1);
  }
  gaps.emplace_back(next, kLastLetter);
  return gaps;
}

void append(Steps& steps, const Steps& more) {
  expect(steps.size() + more.size() <= kMostSteps, "the pattern is too large");
  steps.insert(steps.end(), more.begin(), more.end());
}

int length(const Steps& steps) { return static_cast<int>(steps.size()); }

/// A negative `most` is no limit.
Steps repeated(const Steps& body, int least, int most) {
  Steps steps;
  for (int i = 0; i < (most < 0 ? least + 1 : most); ++i) {
    if (i >= least) steps.push_back({fork, length(body) + (most < 0 ? 2 : 1)});
    append(steps, body);
  }
  if (most < 0) steps.push_back({jump, -length(body) - 1});
  return steps;
}

class Parser {
 public:
  explicit Parser(std::wstring_view pattern) : rest_(pattern) {}

  Steps whole() {
    Steps steps = alternatives(0);
    require(rest_.empty());
    return steps;
  }

 private:
  void require(bool condition) const {
    expect(condition, "the pattern is wrong or not supported, {} letters from its end", rest_.size());
  }

  bool take(std::wstring_view start) {
    const bool found = rest_.starts_with(start);
    if (found) rest_.remove_prefix(start.size());
    return found;
  }

  wchar_t next() {
    require(!rest_.empty());
    return std::exchange(rest_, rest_.substr(1))[0];
  }

  Steps alternatives(int depth) {
    require(depth <= kMaxNesting);
    Steps steps = sequence(depth);
    while (take(L"|")) {
      const Steps other = sequence(depth);
      steps.insert(steps.begin(), {fork, length(steps) + 2});
      steps.push_back({jump, length(other) + 1});
      append(steps, other);
    }
    return steps;
  }

  Steps sequence(int depth) {
    Steps steps;
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') append(steps, quantified(atom(depth)));
    return steps;
  }

  int number() {
    require(!rest_.empty() && holds({{'0', '9'}}, rest_[0]));
    int value = 0;
    while (!rest_.empty() && holds({{'0', '9'}}, rest_[0]))
      require((value = value * 10 + next() - '0') <= kMostRepeats);
    return value;
  }

  Steps quantified(Steps body) {
    if (take(L"{")) {
      const int least = number();
      const int most = !take(L",") ? least : rest_.starts_with('}') ? -1 : number();
      require(take(L"}") && (most < 0 || most >= least));
      body = repeated(body, least, most);
    } else if (rest_.find_first_of(L"*+?") == 0) {
      const wchar_t sign = next();
      body = repeated(body, sign == '+' ? 1 : 0, sign == '?' ? 1 : -1);
    }
    take(L"?");  // Greed does not matter to a whole match.
    return body;
  }

  Steps atom(int depth) {
    if (take(L"(?:") || take(L"(")) {
      Steps group = alternatives(depth + 1);
      require(take(L")"));
      return group;
    }
    if (take(L"^") || take(L"\\A")) return {{start}};
    if (take(L"$") || take(L"\\z")) return {{end}};
    if (take(L"\\b")) return {{boundary}};
    if (take(L"\\B")) return {{no_boundary}};
    if (take(L".")) return {{letter, 1, complement({{'\n', '\n'}})}};
    require(rest_.find_first_of(L"*+?{") != 0);
    return {{letter, 1, take(L"[") ? bracket() : letters()}};
  }

  Ranges bracket() {
    const bool negated = take(L"^");
    Ranges ranges;
    do {
      require(!rest_.starts_with(L"[:"));
      Ranges part = letters();
      const auto is_one = [](const Ranges& some) { return some.size() == 1 && some[0].first == some[0].second; };
      if (is_one(part) && !rest_.starts_with(L"-]") && take(L"-")) {
        const Ranges last = letters();
        require(is_one(last) && last[0].first >= part[0].first);
        part[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), part.begin(), part.end());
    } while (!take(L"]"));
    return negated ? complement(ranges) : ranges;
  }

  /// A plain letter or an escape.
  Ranges letters() {
    const bool is_escaped = take(L"\\");
    wchar_t x = next();
    if (!is_escaped || x == '_' || !holds(word_letters(), x)) return {{x, x}};
    const auto some = [&](const Ranges& ranges) { return x >= 'a' ? ranges : complement(ranges); };
    if (x == 'd' || x == 'D') return some({{'0', '9'}});
    if (x == 'w' || x == 'W') return some(word_letters());
    if (x == 's' || x == 'S') return some({{'\t', '\n'}, {'\f', '\r'}, {' ', ' '}});
    const size_t control = std::wstring_view(L"tnvfr").find(x);
    require(control != std::wstring_view::npos);
    x = static_cast<wchar_t>('\t' + control);
    return {{x, x}};
  }

  std::wstring_view rest_;
};

/// Runs the steps as a deterministic automaton, whose states are found as texts reach them.
class Matcher {
 public:
  explicit Matcher(const Steps& steps) : steps_(steps) {}

  bool matches(const std::wstring& text) {
    if (start_ == nullptr) start_ = find({0, kAtStart});
    State* state = start_;
    for (const wchar_t x : text) {
      if (states_.size() > kMostStates) {
        Key key = state->first;
        states_.clear();
        start_ = nullptr;
        state = find(std::move(key));
      }
      State* unlisted = nullptr;
      State*& next = x >= 0 && x < kListedLetters ? state->second.next[x] : unlisted;
      if (next == nullptr) next = find(advance(state->first, x));
      state = next;
    }
    std::optional<bool>& accepts = state->second.accepts;
    if (!accepts) accepts = advance(state->first, kEnd).size() > 1;
    return *accepts;
  }

 private:
  static constexpr size_t kMostStates = 256;
  static constexpr wchar_t kListedLetters = 128;
  static constexpr wchar_t kEnd = kLastLetter + 1;
  enum Past : int8_t { kAtStart = -3, kAfterWord, kAfterOther };

  /// The steps that are open, and then a `Past`.
  using Key = std::vector<int>;
  struct Moves;
  using State = std::pair<const Key, Moves>;
  struct Moves {
    std::array<State*, kListedLetters> next = {};
    std::optional<bool> accepts;
  };

  State* find(Key key) { return &*states_.try_emplace(std::move(key)).first; }

  /// The steps that are open after a letter. After `kEnd`, one is if the text has matched.
  Key advance(Key open, wchar_t x) const {
    const int past = open.back();
    open.pop_back();
    const bool is_word = holds(word_, x);
    std::vector<bool> is_reached(steps_.size() + 1);
    Key later;
    while (!open.empty()) {
      const int i = open.back();
      open.pop_back();
      if (is_reached[i]) continue;
      is_reached[i] = true;
      if (i == length(steps_)) {
        if (x == kEnd) later.push_back(i);
        continue;
      }
      const auto& [kind, target, ranges] = steps_[i];
      if (holds(ranges, x)) later.push_back(i + 1);
      if (kind == fork) open.push_back(i + 1);
      if (kind == fork || kind == jump || kind == ((past == kAfterWord) != is_word ? boundary : no_boundary) ||
          (kind == start && past == kAtStart) || (kind == end && x == kEnd)) {
        open.push_back(i + target);
      }
    }
    later.push_back(is_word ? kAfterWord : kAfterOther);
    return later;
  }

  const Steps& steps_;
  Ranges word_ = word_letters();
  std::map<Key, Moves> states_;
  State* start_ = nullptr;
};

}  // namespace

Type MatchRegex::infer(Builder& b, const Values& in) { return AppendStrings::infer(b, in).with(DType::boolean); }

void MatchRegex::eval(Eval& e) const {
  Matcher matcher(steps);
  std::ranges::transform(e.input(0).elements<std::string>(), e.output().elements<bool>().begin(),
                         [&](const std::string& text) { return matcher.matches(letters_of(text)); });
}

Value match_regex(Value x, const std::string& pattern) {
  expect(pattern.size() <= kLongestPattern, "the pattern is longer than {} bytes", kLongestPattern);
  return x.builder().add(MatchRegex{pattern, Parser(letters_of(pattern)).whole()}, {x});
}

}  // namespace ferrule
