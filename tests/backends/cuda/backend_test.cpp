#include <cmath>
#include <fstream>
#include <thread>

#include "card_test.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/normalize.h"
#include "ops/range.h"
#include "ops/reduce.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Value dense(Value x, int64_t outputs) {
  return matmul(x, weights_for(x, {x.dim(-1).value(), outputs})) + weights_for(x, {outputs});
}

Values small_network(const Values& in) {
  return {dense(relu(dense(flatten(relu(convolve(in[0], 4, 3)), 1, 4), 16)), 16) * 1e-3};
}

class Backend : public CardTest {
 protected:
  /// Holds a graph to the reference, and returns the kernels that ran it.
  static std::vector<std::string> kernels_of(const Graph& graph, const Tensors& inputs, bool is_fast,
                                             double tolerance) {
    const auto backend = cuda::open_backend({is_fast});
    std::vector<StepTime> profile;
    EXPECT_TRUE(
        is_close(run_on(*backend->compile(graph, false), inputs, &profile)[0], interpret(graph, inputs)[0], tolerance));
    std::vector<std::string> kernels;
    for (const StepTime& step : profile) kernels.push_back(step.kernel);
    return kernels;
  }

  Tensors picture = {uniform({2, 8, 5, 5})};
  Graph network = graph_for(picture, small_network);
};

TEST_F(Backend, AnOverflowOfHalvesIsRunAgainInFloats) {
  for (const char* quirk : {"none", "drops-nan"}) {
    const Variable variable("FERRULE_DOUBLE_QUIRK", quirk);
    const auto backend = cuda::open_backend({true});
    const auto program = backend->compile(network, false);
    for (const double size : {1.0, 6e4, 1e9, 1.0}) {
      const Tensors inputs = {uniform({2, 8, 5, 5}, -size, size)};
      const Tensor result = run_on(*program, inputs)[0];
      EXPECT_TRUE(is_close(result, interpret(network, inputs)[0], 1e-2)) << quirk;
      EXPECT_EQ(static_cast<bool>(is_close(result, interpret(network, inputs)[0], 1e-5)), size > 1) << quirk << size;
    }
  }
}

TEST_F(Backend, OpenSizesAndSizesFromDataServeManyShapes) {
  Builder b;
  const Value x = b.input("x", {DType::f32, {Dim::symbol("rows"), 16}});
  const Value y = dense(x, 8);
  const Value chosen = gather(y, flatten(nonzero(is_less(0, reduce(Reduce::Kind::sum, y, {1}, false))), 0, 2), 0);
  const Graph graph = b.finish({sum(exp(chosen), {0}), y * size_like(y, x.dim(0))});
  const auto backend = cuda::open_backend({});
  const auto program = backend->compile(graph, true);
  for (const int64_t rows : {4, 0, 900, 4, 904}) {
    const Tensors inputs = {uniform({rows, 16})};
    const Tensors outputs = run_on(*program, inputs);
    for (const size_t i : {0, 1}) EXPECT_TRUE(is_close(outputs[i], interpret(graph, inputs)[i], 1e-5)) << rows;
  }
  EXPECT_THAT(cuda::host_steps(graph, {}), ElementsAre(HasSubstr("nonzero")));
}

TEST_F(Backend, BadIndicesAndDivisorsAreErrors) {
  const auto inputs = [](double index, double divisor) {
    return Tensors{uniform({5, 4}), tensor({2}, {1, index}, DType::i64), tensor({2}, {divisor, 1}, DType::i64)};
  };
  const auto backend = cuda::open_backend({});
  const auto program = backend->compile(
      graph_for(inputs(0, 1), [](const Values& in) { return Values{gather(in[0], in[1] / in[2], 0)}; }), false);
  EXPECT_THAT([&] { run_on(*program, inputs(5, 1)); }, fails_with("the index 5 is out of range for a size of 5"));
  EXPECT_THAT([&] { run_on(*program, inputs(-6, 0)); }, fails_with("an integer is divided by zero"));
  EXPECT_EQ(run_on(*program, inputs(-5, 1))[0].size(), 8);
}

TEST_F(Backend, TensorsStayOnTheCardWhenAsked) {
  const Graph graph = graph_for(picture, [](const Values& in) { return Values{in[0] * 2, in[0], in[0] * 2}; });
  const auto backend = cuda::open_backend({});
  const auto program = backend->compile(graph, false);
  Tensors outputs = picture;
  for (int i = 0; i < 3; ++i) backend->keep_on_card(2, [&] { outputs = run_on(*program, {outputs[0]}); });
  for (const auto& [i, factor] : {std::pair(0, 8), {1, 4}, {2, 8}}) {
    const Tensor on_host = backend->to_host(outputs[i]);
    EXPECT_EQ(on_host.data() != outputs[i].data(), i < 2);
    EXPECT_TRUE(is_close(on_host, run(picture, [factor = factor](const Values& in) { return in[0] * factor; }), 0));
  }
}

TEST_F(Backend, ThreadsShareAModel) {
  const auto backend = cuda::open_backend({});
  const auto program = backend->compile(network, false);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back([&, inputs = Tensors{uniform({2, 8, 5, 5})}] {
      for (int run = 0; run < 9; ++run)
        EXPECT_TRUE(is_close(run_on(*program, inputs)[0], interpret(network, inputs)[0], 1e-5));
    });
  }
}

TEST_F(Backend, TheMemoryLimitCoversTheCard) {
  const auto backend = cuda::open_backend({.max_memory = 1 << 20});
  const Graph graph = graph_for(picture, [](const Values& in) { return Values{tile(in[0], {999, 1, 1, 1})}; });
  EXPECT_THAT([&] { run_on(*backend->compile(graph, false), picture); }, fails_with("would pass the memory limit"));
}

TEST_F(Backend, AMissingPlugInOrDriverIsNamed) {
  const Variable libraries("FERRULE_CUDA_LIBRARIES", folder);
  EXPECT_THAT([] { cuda::open_backend({}); }, fails_with("needs libcuda.so.1: install NVIDIA's driver"));
  const Variable plugin("FERRULE_CUDA_PLUGIN", folder + "/none.so");
  EXPECT_THAT([] { cuda::open_backend({}); }, fails_with("not available without its plug-in"));
}

/// Tests that steer the double, or count on which layers its libraries take.
class Double : public Backend {
 protected:
  void SetUp() override {
    if (cuda::open_backend({})->card_name() != "test double") GTEST_SKIP();
  }

  /// A folder with all the double's libraries but one.
  std::string libraries_without(const std::string& name) const {
    const std::filesystem::path fewer = folder + "/" + name;
    std::filesystem::create_directory(fewer);
    for (const auto& file : std::filesystem::directory_iterator(std::getenv("FERRULE_CUDA_LIBRARIES"))) {
      if (!file.path().filename().string().starts_with(name))
        std::filesystem::copy_symlink(file, fewer / file.path().filename());
    }
    return fewer;
  }
};

TEST_F(Double, OwnKernelsStandInForWhatTheLibrariesLack) {
  EXPECT_THAT(kernels_of(network, picture, false, 1e-5),
              ElementsAre("copy", "cuDNN", "copy", "cuBLASLt", "cuBLASLt", "fused"));
  const Variable drops("FERRULE_DOUBLE_QUIRK", "drops-nan");
  EXPECT_THAT(kernels_of(network, picture, false, 1e-5), ::testing::Contains("activation").Times(2));
  const Variable refuses("FERRULE_DOUBLE_QUIRK", "refuses");
  EXPECT_THAT(kernels_of(network, picture, true, 1e-2), ::testing::IsSupersetOf({"plain conv", "plain matmul"}));
}

TEST_F(Double, ATransformerLayerIsSevenKernelsBetweenTwoCasts) {
  const Tensors inputs = {uniform({2, 9, 32})};
  const Graph graph = graph_for(inputs, [](const Values& in) {
    const auto heads = [&] { return transpose(reshape(dense(in[0], 32), {2, 9, 2, 16}), {0, 2, 1, 3}); };
    const auto norm = [](Value x) { return layer_norm(x, -1, weights_for(x, {32}), weights_for(x, {32}), {1e-5}); };
    const Value mixed = flatten(transpose(attention(heads(), heads(), heads(), {}, {0.25}), {0, 2, 1, 3}), 2, 4);
    const Value x = norm(dense(mixed, 32) + in[0]);
    return Values{dense(norm(dense(activate(dense(x, 64), {Activation::Kind::gelu}), 32) + x), 4)};
  });
  EXPECT_THAT(kernels_of(graph, inputs, true, 1e-2), ElementsAre("fused", "cuBLASLt", "attention", "cuBLASLt", "fused",
                                                                 "cuBLASLt", "cuBLASLt", "fused", "cuBLASLt", "fused"));
}

TEST_F(Double, AnInvertedResidualIsThreeKernels) {
  const Graph graph = graph_for(picture, [](const Values& in) {
    return Values{convolve(clamp(convolve(clamp(convolve(in[0], 16, 1), 0, 0.6), 16, 3, 1, 16), 0, 0.6), 8, 1)};
  });
  EXPECT_THAT(kernels_of(graph, picture, false, 1e-5),
              ElementsAre("copy", "cuBLASLt", "depthwise", "cuBLASLt", "copy"));
}

TEST_F(Double, LayersWriteIntoTheConcatenationThatTheyRead) {
  const Tensors inputs = {uniform({5, 16})};
  const Graph graph = graph_for(inputs, [](const Values& in) {
    const Value first = relu(dense(in[0], 16));
    return Values{concat({relu(dense(first, 8)), first}, 1)};
  });
  EXPECT_THAT(kernels_of(graph, inputs, false, 1e-5), ElementsAre("cuBLASLt", "cuBLASLt"));
}

TEST_F(Double, TheCacheSparesTheCompilerAndMayBeDamaged) {
  kernels_of(network, picture, false, 1e-5);
  {
    const Variable libraries("FERRULE_CUDA_LIBRARIES", libraries_without("libnvrtc"));
    kernels_of(network, picture, false, 1e-5);
    for (const auto& file : std::filesystem::directory_iterator(folder + "/ferrule/cuda"))
      std::filesystem::resize_file(file, 99);
    EXPECT_THAT([&] { kernels_of(network, picture, false, 1e-5); }, fails_with("needs libnvrtc.so"));
  }
  std::ofstream(folder + "/file").put('x');
  const Variable unwritable("XDG_CACHE_HOME", folder + "/file");
  kernels_of(network, picture, false, 1e-5);
}

TEST_F(Double, WhatIsMissingIsNamed) {
  const auto attempt = [&] { kernels_of(network, picture, false, 1e-5); };
  for (const std::string name : {"libcublasLt", "libcudnn"}) {
    const Variable libraries("FERRULE_CUDA_LIBRARIES", libraries_without(name));
    EXPECT_THAT(attempt, fails_with("needs " + name + ".so"));
  }
  const Variable memory("FERRULE_DOUBLE_BYTES", "2000");
  EXPECT_THAT(attempt, fails_with("out of memory: the test double has no room"));
  const Variable hidden("CUDA_VISIBLE_DEVICES", "");
  EXPECT_THAT(attempt, fails_with("needs an NVIDIA GPU, and the driver finds none"));
}

}  // namespace
}  // namespace ferrule::testing
