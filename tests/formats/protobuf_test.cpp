#include "formats/protobuf.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <protozero/pbf_writer.hpp>

#include "support/tensors.h"

namespace ferrule::testing {
namespace {

RC_GTEST_PROP(Protobuf, JoinsPackedAndUnpackedRuns, (const std::vector<std::pair<bool, Sizes>>& runs)) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  Sizes all;
  for (const auto& [is_packed, run] : runs) {
    const std::vector<double> reals(run.begin(), run.end());
    if (is_packed) {
      writer.add_packed_int64(1, run.begin(), run.end());
      writer.add_packed_double(2, reals.begin(), reals.end());
    }
    for (size_t i = 0; !is_packed && i < run.size(); ++i) {
      writer.add_int64(1, run[i]);
      writer.add_double(2, reals[i]);
    }
    all.insert(all.end(), run.begin(), run.end());
  }
  RC_ASSERT(Message(bytes).integers(1) == all);
  RC_ASSERT(Message(bytes).float64s(2) == std::vector<double>(all.begin(), all.end()));
}

TEST(Protobuf, RefusesMalformedFields) {
  EXPECT_THAT([] { Message("\x08\x80").integer(1); }, fails_with("a number does not end"));
  EXPECT_THAT([] { Message("\x08\x01").text(1); }, fails_with("wire type 0 in place of 2"));
  EXPECT_THAT([] { Message("\x0b").has(1); }, fails_with("unknown wire type"));
  EXPECT_THAT([] { Message("\x0a\x03xyz").float32s(1); }, fails_with("ends inside a number"));
  // The length is 2^32 + 1.
  EXPECT_THAT([] { Message("\x0a\x81\x80\x80\x80\x10x").text(1); }, fails_with("lacks 4294967296 of its bytes"));
}

TEST(Protobuf, BoundsNesting) {
  std::string bytes;
  for (int i = 0; i <= Message::kMaxDepth; ++i) {
    std::string outer;
    protozero::pbf_writer(outer).add_message(1, bytes);
    bytes = outer;
  }
  Message message(bytes);
  for (int i = 0; i < Message::kMaxDepth; ++i) message = message.message(1);
  EXPECT_THAT([&] { message.message(1); }, fails_with("nested more than"));
}

}  // namespace
}  // namespace ferrule::testing
