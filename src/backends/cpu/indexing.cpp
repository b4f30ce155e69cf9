// Scatters, and the gathers whose indices are not one list. Each item of the indices stands for one slice of the data.
#include <array>

#include "backends/cpu/fusion.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/passes.h"
#include "backends/cpu/slices.h"
#include "ops/combine.h"
#include "ops/movement.h"

namespace ferrule::cpu {
namespace {

/// How an operator's indices address its data.
struct Form {
  enum class Kind : uint8_t { list, elements, coordinates };
  Kind kind;
  int64_t axis;  ///< That of the first coordinate.
  bool scatters;
  Reduction reduction = std::nullopt;
};

std::optional<Form> form_of(const Op& op) {
  using enum Form::Kind;
  if (const auto* gather = op.as<GatherElements>()) return Form{elements, gather->axis, false};
  if (const auto* gather = op.as<GatherRows>()) return Form{coordinates, gather->batch_axes, false};
  if (const auto* scatter = op.as<Scatter>()) return Form{list, scatter->axis, true, scatter->reduction};
  if (const auto* scatter = op.as<ScatterElements>()) return Form{elements, scatter->axis, true, scatter->reduction};
  if (const auto* scatter = op.as<ScatterRows>()) return Form{coordinates, 0, true, scatter->reduction};
  return std::nullopt;
}

/// Finds the slice of the data that each item stands for: its own place gives a start, to which its coordinates add.
class Addresses {
 public:
  Addresses(const Form& form, const View& data, const View& indices) : has_wide_indices_(indices.dtype == DType::i64) {
    Sizes strides = dense_strides(data.shape);
    slice_bytes_ = static_cast<int64_t>(size_of(data.dtype));
    for (int64_t& stride : strides) stride *= slice_bytes_;
    const int64_t count = form.kind == Form::Kind::coordinates ? indices.shape.back() : 1;
    limits_.assign(data.shape.begin() + form.axis, data.shape.begin() + form.axis + count);
    steps_.assign(strides.begin() + form.axis, strides.begin() + form.axis + count);
    if (form.kind == Form::Kind::elements) {
      strides[form.axis] = 0;
      for (size_t axis = 0; axis < strides.size(); ++axis) {
        if (indices.shape[axis] == 1 && axis > 0) continue;  // Last, it would make every item a line.
        sizes_.push_back(indices.shape[axis]);
        strides_.push_back(strides[axis]);
      }
    } else {
      const int64_t outer = product(std::span(data.shape).first(form.axis));
      shares_indices_ = form.kind == Form::Kind::list;
      slice_bytes_ = steps_.back();
      sizes_ = {outer, indices.size() / count / (shares_indices_ ? 1 : outer)};
      strides_ = {data.bytes() / outer, 0};
    }
  }

  int64_t items() const { return product(sizes_); }
  int64_t slice_bytes() const { return slice_bytes_; }

  /// Calls `visit(item, offset)` for some items, in order. The offset counts bytes.
  template <class Visit>
  [[gnu::noinline]] void for_each(const std::byte* indices, Range range, const Visit visit) const {
    Cursor cursor = cursor_at(range.begin);
    // Copies, since the compiler must assume that moving bytes changes the members.
    const auto coordinates = std::ssize(limits_);
    const int64_t stride = strides_.back();
    const uint64_t limit = limits_[0];
    const int64_t step = steps_[0];
    const bool has_wide_indices = has_wide_indices_;
    for (int64_t item = range.begin; item < range.end; next_line(cursor)) {
      const int64_t column = cursor.place[sizes_.size() - 1];
      const int64_t end = std::min(item + sizes_.back() - column, range.end);
      int64_t next = (shares_indices_ ? column : item) * coordinates;
      int64_t start = cursor.start;
      // The usual case has a loop that calls nothing, so that all it needs stays in registers.
      const auto visit_usual = [&]<class Index>(Index) {
        for (; item < end; ++item, ++next, start += stride) {
          const int64_t at = element<Index>(indices, next);
          if (static_cast<uint64_t>(at) >= limit) break;
          visit(item, start + at * step);
        }
      };
      if (coordinates == 1) has_wide_indices ? visit_usual(int64_t{}) : visit_usual(int32_t{});
      for (; item < end; ++item, start += stride) {
        int64_t offset = start;
        for (int64_t k = 0; k < coordinates; ++k, ++next) {
          const int64_t at = has_wide_indices ? element<int64_t>(indices, next) : element<int32_t>(indices, next);
          offset += position(at, limits_[k]) * steps_[k];
        }
        visit(item, offset);
      }
    }
  }

 private:
  struct Cursor {
    std::array<int64_t, kMaxRank> place;
    int64_t start;
  };

  [[gnu::noinline]] Cursor cursor_at(int64_t item) const {
    Cursor cursor{{}, offset_at(item, sizes_, strides_)};
    for (size_t axis = sizes_.size(); item > 0; item /= sizes_[axis]) {
      --axis;
      cursor.place[axis] = item % sizes_[axis];
    }
    return cursor;
  }

  [[gnu::noinline]] void next_line(Cursor& cursor) const {
    for (size_t axis = sizes_.size() - 1; axis > 0; --axis) {
      cursor.start += strides_[axis - 1] - std::exchange(cursor.place[axis], 0) * strides_[axis];
      if (++cursor.place[axis - 1] < sizes_[axis - 1]) return;
    }
  }

  bool has_wide_indices_;
  bool shares_indices_ = false;
  int64_t slice_bytes_;
  Sizes sizes_;  ///< Of the items.
  Sizes strides_;
  Sizes limits_;  ///< Of the coordinates.
  Sizes steps_;
};

/// Each row is one item.
class GatherItemsTask final : public Task {
 public:
  GatherItemsTask(const Form& form, std::span<const View> operands) : addresses_(form, operands[0], operands[1]) {
    name = "gather";
    rows = addresses_.items();
    cycles = pass_cycles(operands[2].size()) + 2 * static_cast<double>(rows);
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    visit_slice_bytes(addresses_.slice_bytes(), [&, from = frame.operands[0], to = frame.operands[2]](auto bytes) {
      addresses_.for_each(frame.operands[1], range,
                          [=](int64_t item, int64_t offset) { std::memcpy(to + item * bytes, from + offset, bytes); });
    });
  }

 private:
  Addresses addresses_;
};

/// Each row is one slice of the result. A thread looks at every index and takes the updates of its own rows, so that
/// they arrive in order. That pays only where there is much to move for each index.
class ScatterTask final : public Task {
 public:
  ScatterTask(const Form& form, const Pass* combining, std::span<const View> operands)
      : addresses_(form, operands[0], operands[1]),
        reduction_(form.reduction),
        combining_(combining),
        dtype_(operands[0].dtype) {
    name = "scatter";
    rows = operands[0].bytes() / addresses_.slice_bytes();
    if (operands[0].bytes() + operands[2].bytes() < 256 * addresses_.items()) row_grain = rows;
    overwritable_input = 0;
    cycles = pass_cycles(operands[0].size() + operands[2].size()) + 3 * static_cast<double>(addresses_.items());
  }

  static bool can_reduce(DType type) {
    return type == DType::f32 || type == DType::f64 || type == DType::i32 || type == DType::i64 || type == DType::u8 ||
           type == DType::i8;
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const int64_t bytes = addresses_.slice_bytes();
    const Range own{range.begin * bytes, range.end * bytes};
    if (frame.operands[3] != frame.operands[0])
      std::memcpy(frame.operands[3] + own.begin, frame.operands[0] + own.begin, own.size());
    if (!reduction_) {
      return visit_slice_bytes(bytes, [&](auto size) {
        update(frame, own, size, [size](std::byte* to, const std::byte* from) { std::memcpy(to, from, size); });
      });
    }
    const int64_t count = bytes / static_cast<int64_t>(size_of(dtype_));
    if (count >= 16 && combining_ != nullptr) {
      return update(frame, own, bytes, [&](std::byte* to, const std::byte* from) {
        const std::array<simd::Source, 2> both = {
            {{reinterpret_cast<float*>(to)}, {reinterpret_cast<const float*>(from)}}};
        combining_->run(both.data(), {reinterpret_cast<float*>(to), 0, 1, count});
      });
    }
    const auto accumulate = [&]<class T>(T) {
      update(frame, own, bytes, [count, kind = *reduction_](std::byte* to, const std::byte* from) {
        T* totals = reinterpret_cast<T*>(to);
        for (int64_t i = 0; i < count; ++i) totals[i] = combine(kind, totals[i], element<T>(from, i));
      });
    };
    if (is_float(dtype_)) return dtype_ == DType::f32 ? accumulate(float{}) : accumulate(double{});
    if (size_of(dtype_) == 1) return dtype_ == DType::u8 ? accumulate(uint8_t{}) : accumulate(int8_t{});
    dtype_ == DType::i32 ? accumulate(int32_t{}) : accumulate(int64_t{});
  }

 private:
  /// Calls `join(slice, update)` for each update that lands in some bytes of the result.
  template <class Bytes, class Join>
  void update(const Frame& frame, Range own, Bytes bytes, Join join) const {
    addresses_.for_each(frame.operands[1], {0, addresses_.items()},
                        [=, from = frame.operands[2], to = frame.operands[3]](int64_t item, int64_t offset) {
                          if (offset >= own.begin && offset < own.end) join(to + offset, from + item * bytes);
                        });
  }

  Addresses addresses_;
  Reduction reduction_;
  const Pass* combining_;
  DType dtype_;
};

class IndexingKernel final : public Kernel {
 public:
  IndexingKernel(const Form& form, const Values& inputs) : form_(form) {
    if (!form.reduction) return;
    using enum Binary::Kind;
    constexpr std::array kByReduction = {add, add, mul, min, max};
    const Chain::Link link{Binary{kByReduction[static_cast<size_t>(*form.reduction)]}, inputs[0].dtype(), {1, 0}};
    combining_ = passes_of({&link, 1}, {inputs[0], inputs[2]});
  }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& /*sizes*/) const override {
    if (form_.scatters)
      return std::make_unique<ScatterTask>(form_, combining_.size() == 1 ? combining_.data() : nullptr, operands);
    return std::make_unique<GatherItemsTask>(form_, operands);
  }

 private:
  Form form_;
  std::vector<Pass> combining_;
};

}  // namespace

bool has_indexing_kernel(const Node& node) {
  const std::optional<Form> form = form_of(node.op);
  if (!form || !is_numeric(node.type().dtype)) return false;
  const Value indices = node.inputs[1];
  if (indices.dtype() != DType::i64 && indices.dtype() != DType::i32) return false;
  if (form->reduction && (form->reduction == Reduce::Kind::mean || !ScatterTask::can_reduce(node.type().dtype)))
    return false;
  // Lowering turns constant indices into offsets once, and broadcast ones into those of whole slices.
  return form->kind == Form::Kind::list || !(indices.node->is_constant || indices.as<Broadcast>());
}

Value scatter_in_wider_type(Builder& b, const Node& node) {
  const std::optional<Form> form = form_of(node.op);
  if (!form || !form->reduction || size_of(node.type().dtype) != 2) return {};
  const DType wide = widened(node.type().dtype);
  const Values& in = node.inputs;
  return cast(b.add(node.op, {cast(in[0], wide), in[1], cast(in[2], wide)}), node.type().dtype);
}

std::unique_ptr<Kernel> indexing_kernel(const Node& node) {
  return has_indexing_kernel(node) ? std::make_unique<IndexingKernel>(*form_of(node.op), node.inputs) : nullptr;
}

}  // namespace ferrule::cpu
