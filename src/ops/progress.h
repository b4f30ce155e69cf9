#pragma once

#include "ir/eval.h"

namespace ferrule {

/// Lets the caller stop reference code whose work grows faster than its operands do.
class Progress {
 public:
  explicit Progress(const Eval& e) : poll_(e.context.poll) {}

  void add(int64_t operations) {
    since_poll_ += operations;
    if (since_poll_ < 1 << 14 || !poll_) return;
    since_poll_ = 0;
    poll_();
  }

 private:
  const std::function<void()>& poll_;
  int64_t since_poll_ = 0;
};

}  // namespace ferrule
