#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "core/elements.h"
#include "ferrule/model.h"
#include "formats/onnx_writer/write.h"
#include "ops/range.h"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

class ExternalData : public testing::Test {
 protected:
  static constexpr int64_t kCount = 1500;

  void SetUp() override { fs::create_directories(folder_); }
  void TearDown() override { fs::remove_all(folder_); }

  void write(double addend, const OnnxOptions& options = {.most_bytes = 1000}) const {
    Builder b;
    const Value ramp = iota(b, kCount, DType::f32);
    write_onnx(b.finish({b.input("x", ramp.type()) * ramp - (ramp + addend)}, {"y"}), path_, options);
  }

  void expect_addend(int64_t addend) const {
    const Tensor x = make_tensor(DType::f32, {kCount}, std::vector<double>(kCount, 2));
    const std::vector<double> y = widen<double>(Model::load(path_).run({{"x", x}}).at("y"));
    for (int64_t i = 0; i < kCount; ++i) ASSERT_EQ(y[i], i - addend);
  }

  /// The limit on a file's size kills the process in the middle of the weights.
  void write_until_killed() const {
    const rlimit limit = {8000, 8000};
    setrlimit(RLIMIT_FSIZE, &limit);
    write(2);
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / fmt::format("ferrule_external_data_{}", getpid());
  const std::string path_ = folder_ / "model.onnx";
};

TEST_F(ExternalData, HoldsTheWeightsOfAModelThatIsTooLarge) {
  write(1, {});
  EXPECT_FALSE(fs::exists(path_ + ".data"));
  write(1);
  EXPECT_LT(fs::file_size(path_), 1000);
  expect_addend(1);
}

TEST_F(ExternalData, StaysWholeWhenItsWriterIsKilled) {
  write(1);
  EXPECT_EXIT(write_until_killed(), testing::KilledBySignal(SIGXFSZ), "");
  expect_addend(1);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 2);
}

}  // namespace
}  // namespace ferrule
