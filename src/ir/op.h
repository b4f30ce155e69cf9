#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>

#include "ir/type.h"

namespace ferrule {

class Builder;
class Eval;
struct Node;

/// One result of a node. It is valid as long as the node's graph; a default one stands for "no value".
struct Value {
  Node* node = nullptr;
  int index = 0;

  explicit operator bool() const { return node != nullptr; }
  friend bool operator==(Value a, Value b) = default;

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  /// The size of an axis, which may count from the end.
  const Dim& dim(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

  /// The operator that made the value, if it is a `T`.
  template <class T>
  const T* as() const;
  /// An input of the node that made the value.
  Value operand(size_t i) const;

  /// The builder that is still at work on the value's graph.
  Builder& builder() const;
};

using Values = std::vector<Value>;

/// An operator with its attributes. It wraps any struct with these members, of which it needs `name`, `infer`, and
/// either `eval` (a primitive) or `lower` (a composite):
///
///   static constexpr std::string_view name;
///   Type or Types infer(Builder&, const Values& in) const;     Checks the inputs and gives the results' types.
///   void eval(Eval&) const;                                     The reference code.
///   Value or Values lower(Builder&, const Values& in) const;    The same results from simpler operators.
///   Value simplify(Builder&, const Values& in, const Type& out) const;   A simpler equal value, or none.
///   Shape defines() const;                                      Symbols that get their values when the node runs.
///   bool uses_symbols() const;                                  Whether an attribute, not just a shape, is symbolic.
///   Dim work(const Node&) const;                                Arithmetic operations, a multiply-add being two.
///   std::string attributes() const;                             For printing.
///   static constexpr bool is_random = true;                     Keeps it from being folded.
///   static constexpr bool stays_formula = true;                 Keeps it whole on small constants, as on large ones.
///   bool operator==(const T&) const = default;                  Lets the builder merge equal nodes.
class Op {
 public:
  template <class T>
    requires requires { T::name; }
  Op(T op) : self_(std::make_shared<const Model<T>>(std::move(op))) {}  // NOLINT(google-explicit-constructor)

  template <class T>
  const T* as() const {
    return self_->tag == &Model<T>::kTag ? &static_cast<const Model<T>&>(*self_).op : nullptr;
  }

  struct Concept {
    const char* tag;
    std::string_view name;
    bool is_primitive;
    bool is_random;
    bool is_comparable;
    bool stays_formula = false;

    Concept(const char* tag, std::string_view name, bool is_primitive, bool is_random, bool is_comparable)
        : tag(tag), name(name), is_primitive(is_primitive), is_random(is_random), is_comparable(is_comparable) {}
    virtual ~Concept() = default;
    virtual Types infer(Builder& b, const Values& in) const = 0;
    virtual void eval(Eval& e) const = 0;
    virtual Values lower(Builder& b, const Values& in) const = 0;
    virtual Value simplify(Builder& b, const Values& in, const Type& out) const = 0;
    virtual Shape defines() const = 0;
    virtual bool uses_symbols() const = 0;
    virtual Dim work(const Node& node) const = 0;
    virtual std::string attributes() const = 0;
    virtual bool equals(const Op& other) const = 0;
  };

  const Concept* operator->() const { return self_.get(); }

 private:
  template <class T>
  struct Model final : Concept {
    static inline char kTag = 0;  // Not const, so that the linker cannot give two types one address.
    static constexpr bool kPrimitive = requires { &T::eval; };
    static constexpr bool kRandom = requires { T::is_random; };
    static_assert(kPrimitive != requires { &T::lower; }, "an operator has either reference code or a lowering");
    T op;

    explicit Model(T wrapped)
        : Concept(&kTag, T::name, kPrimitive, kRandom, std::equality_comparable<T>), op(std::move(wrapped)) {
      stays_formula = requires { T::stays_formula; };
    }

    Types infer(Builder& b, const Values& in) const override { return Types{op.infer(b, in)}; }
    void eval(Eval& e) const override {
      if constexpr (kPrimitive) op.eval(e);
    }
    Values lower(Builder& b, const Values& in) const override {
      if constexpr (!kPrimitive) return Values{op.lower(b, in)};
      return {};
    }
    Value simplify(Builder& b, const Values& in, const Type& out) const override {
      if constexpr (requires { &T::simplify; }) return op.simplify(b, in, out);
      return {};
    }
    Shape defines() const override {
      if constexpr (requires { &T::defines; }) return op.defines();
      return {};
    }
    bool uses_symbols() const override {
      if constexpr (requires { &T::uses_symbols; }) return op.uses_symbols();
      return false;
    }
    Dim work(const Node& node) const override {
      if constexpr (requires { &T::work; }) return op.work(node);
      return 0;
    }
    std::string attributes() const override {
      if constexpr (requires { &T::attributes; }) return op.attributes();
      return {};
    }
    bool equals(const Op& other) const override {
      if constexpr (std::equality_comparable<T>) return other.as<T>() != nullptr && *other.as<T>() == op;
      return false;
    }
  };

  std::shared_ptr<const Concept> self_;
};

}  // namespace ferrule
