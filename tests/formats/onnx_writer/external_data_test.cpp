#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "core/elements.h"
#include "ferrule/model.h"
#include "formats/onnx_writer/write.h"
#include "ops/range.h"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

TEST(OnnxWriter, PutsTheWeightsOfAModelThatIsTooLargeBesideIt) {
  constexpr int64_t kCount = 1500;
  Builder b;
  const Value ramp = iota(b, kCount, DType::f32);
  const Graph graph = b.finish({b.input("x", ramp.type()) * ramp - (ramp + 1)}, {"y"});
  const fs::path folder = fs::path(testing::TempDir()) / fmt::format("ferrule_external_data_{}", getpid());
  fs::create_directories(folder);
  const std::string path = folder / "model.onnx";

  write_onnx(graph, path);
  EXPECT_FALSE(fs::exists(path + ".data"));
  write_onnx(graph, path, {.most_bytes = 1000});
  EXPECT_LT(fs::file_size(path), 1000);
  const Tensor x = make_tensor(DType::f32, {kCount}, std::vector<double>(kCount, 2));
  const std::vector<double> y = widen<double>(Model::load(path).run({{"x", x}}).at("y"));
  for (int64_t i = 0; i < kCount; ++i) ASSERT_EQ(y[i], i - 1);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace ferrule
