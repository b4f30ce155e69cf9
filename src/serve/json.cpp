#include "serve/json.h"

#include "core/sizes.h"
#include "core/text.h"
#include "serve/refusal.h"

namespace ferrule::serve {
namespace {

constexpr size_t kMostDepth = 64;
constexpr size_t kMostValues = 100'000;

class RequestBuilder final : public Json::json_sax_t {
 public:
  explicit RequestBuilder(Json& root) : root_(root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }

  bool key(std::string& key) override {
    if (open_.back()->contains(key)) fail("the key {} appears twice", in_quotes(key));
    if (open_.size() == 1) is_in_inputs_ = key == "inputs";
    key_ = std::move(key);
    return true;
  }

  bool start_object(size_t) override {
    expect(data_ == nullptr, "a tensor's data holds an object");
    return open(Json::object());
  }

  bool end_object() override {
    if (is_input()) (*open_.back())["nesting"] = std::exchange(nesting_, {});
    open_.pop_back();
    return true;
  }

  bool start_array(size_t) override {
    if (data_ != nullptr) {
      ++lengths_.back();
    } else if (is_input() && key_ == "data") {
      data_ = place(Json::array()).get_ptr<Json::array_t*>();
      leaf_depth_ = 0;
    } else {
      return open(Json::array());
    }
    lengths_.push_back(0);
    expect_shallow();
    if (nesting_.size() < lengths_.size()) nesting_.push_back(-1);
    return true;
  }

  bool end_array() override {
    if (data_ == nullptr) {
      open_.pop_back();
      return true;
    }
    int64_t& length = nesting_[lengths_.size() - 1];
    expect_even((length < 0 || length == lengths_.back()) && (leaf_depth_ == 0 || leaf_depth_ == nesting_.size()));
    length = lengths_.back();
    lengths_.pop_back();
    if (lengths_.empty()) data_ = nullptr;
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    constexpr size_t kMostShown = 240;
    const std::string_view message = error.what();
    fail("the request is not JSON: {}", printable(message.substr(message.find(' ') + 1, kMostShown)));
  }

 private:
  static void expect_even(bool is_even) { expect(is_even, "the nested arrays of a tensor's data differ in length"); }
  bool is_input() const { return is_in_inputs_ && open_.size() == 3 && open_.back()->is_object(); }

  void expect_shallow() const {
    expect(open_.size() + lengths_.size() <= kMostDepth, "the JSON is nested more than {} deep", kMostDepth);
  }

  Json& place(Json value) {
    expect(++values_ <= kMostValues, "the JSON has more than {} values outside its tensors", kMostValues);
    if (open_.empty()) return root_ = std::move(value);
    Json& parent = *open_.back();
    return parent.is_array() ? parent.emplace_back(std::move(value)) : parent[key_] = std::move(value);
  }

  bool open(Json empty) {
    open_.push_back(&place(std::move(empty)));
    expect_shallow();
    return true;
  }

  bool add(Json value) {
    if (data_ == nullptr) {
      place(std::move(value));
      return true;
    }
    expect_even(lengths_.size() == nesting_.size() && (leaf_depth_ == 0 || leaf_depth_ == lengths_.size()));
    leaf_depth_ = lengths_.size();
    ++lengths_.back();
    data_->push_back(std::move(value));
    return true;
  }

  Json& root_;
  std::vector<Json*> open_;
  std::string key_;
  size_t values_ = 0;
  bool is_in_inputs_ = false;
  Json::array_t* data_ = nullptr;  ///< Set while inside a tensor's data.
  Sizes lengths_;                  ///< So far, of its arrays that are open.
  Sizes nesting_;                  ///< Of those that have ended, by depth.
  size_t leaf_depth_ = 0;
};

}  // namespace

Json parse_request(std::string_view text) {
  Json root;
  RequestBuilder builder(root);
  Json::sax_parse(text, &builder);
  return root;
}

}  // namespace ferrule::serve
