#include "runtime/session.h"

#include <thread>

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "support/tensors.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using Build = std::function<Values(Builder&, const Values&)>;

/// A model whose graph is a function, and which counts how often it is built.
struct MadeUp final : ModelFile {
  Build function;
  mutable std::atomic<int> builds = 0;

  Values build(Builder& b, const Values& arguments) const override {
    ++builds;
    return function(b, arguments);
  }
};

Session session_of(std::vector<InputSpec> inputs, Build build, std::vector<StateSpec> state = {},
                   const Options& options = {}) {
  auto file = std::make_unique<MadeUp>();
  file->inputs = std::move(inputs);
  file->outputs = {{"y"}};
  file->state = std::move(state);
  file->function = std::move(build);
  return {Network(std::move(file), options), options};
}

int builds(const Session& session) { return static_cast<const MadeUp&>(session.network().file()).builds; }

Tensor vector_of(const std::vector<double>& values, DType dtype = DType::f32) {
  return make_tensor(dtype, {std::ssize(values)}, values);
}

Tensor ones(int64_t count) { return vector_of(std::vector<double>(count, 1)); }

std::vector<double> answer(const Session& session, const Tensors& inputs, const RunOptions& options = {}) {
  Tensors outputs;
  session.run(inputs, outputs, options);
  return widen<double>(outputs.at(0));
}

InputSpec open_vector(std::string name, const Dim& size = Dim::symbol("n")) {
  return {std::move(name), DType::f32, Shape{size}};
}

Values doubled(Builder&, const Values& in) { return {in[0] + in[0]}; }
Values sum(Builder&, const Values& in) { return {in[0] + in[1]}; }

TEST(Session, BuildsOnceForOpenSizes) {
  const Session session = session_of({open_vector("x")}, doubled);
  for (int64_t size = 0; size < 40; ++size) EXPECT_EQ(answer(session, {ones(size)}), std::vector<double>(size, 2));
  EXPECT_EQ(builds(session), 1);
}

TEST(Session, KeepsTheLatestBuildsForAnOpenRank) {
  const Session session = session_of({{"x", DType::f32, std::nullopt}}, doubled);
  for (int64_t size = 2; size < 42; ++size) {
    EXPECT_THAT(answer(session, {ones(1)}), ElementsAre(2));
    EXPECT_EQ(answer(session, {ones(size)}), std::vector<double>(size, 2));
  }
  EXPECT_EQ(builds(session), 41);
  answer(session, {ones(2)});
  EXPECT_EQ(builds(session), 42);
}

TEST(Session, BuildsAgainOnlyForTheValuesThatAreNeeded) {
  const Session session = session_of({open_vector("x"), open_vector("times", 1)}, [](Builder& b, const Values& in) {
    return Values{in[0] * b.constant(evaluate(in[1]))};
  });
  EXPECT_THAT(answer(session, {vector_of({1, 2}), vector_of({3})}), ElementsAre(3, 6));
  const int before = builds(session);
  EXPECT_THAT(answer(session, {vector_of({2, 4}), vector_of({3})}), ElementsAre(6, 12));
  EXPECT_EQ(builds(session), before);
  EXPECT_THAT(answer(session, {vector_of({2, 4}), vector_of({5})}), ElementsAre(10, 20));
}

TEST(Session, RefusesWhatNoCallCanTell) {
  const Session session =
      session_of({open_vector("x")}, [](Builder&, const Values&) -> Values { throw NeedsInputs{}; });
  EXPECT_THAT([&] { answer(session, {ones(1)}); }, fails_with("only computed while running"));
}

TEST(Session, LetsSizesOfOneNameDiffer) {
  const Dim size = Dim::symbol("n");
  const Session session = session_of({open_vector("a", size), open_vector("b", size)}, sum);
  EXPECT_THAT(answer(session, {vector_of({1, 2, 3}), ones(1)}), ElementsAre(2, 3, 4));
  EXPECT_THAT([&] { answer(session, {ones(3), ones(2)}); }, fails_with("model: "));
}

TEST(Session, FallsBackWhereTheGeneralBuildWasOptimistic) {
  const Session session = session_of({open_vector("x")}, [](Builder& b, const Values& in) {
    if (!in[0].dim(0).is_constant()) b.require_at_least(in[0].dim(0), 2, "too hopeful");
    return doubled(b, in);
  });
  EXPECT_THAT(answer(session, {ones(1)}), ElementsAre(2));
  EXPECT_THAT(answer(session, {ones(1)}), ElementsAre(2));
  EXPECT_THAT(answer(session, {ones(2)}), ElementsAre(2, 2));
  EXPECT_EQ(builds(session), 2);
}

TEST(Session, KeepsNothingFromAWrongCall) {
  const Session session = session_of({open_vector("x")}, [](Builder& b, const Values& in) {
    return Values{gather(b.constant(ones(1)), cast(in[0], DType::i64), 0)};
  });
  for (const int expected_builds : {2, 3}) {
    EXPECT_THAT([&] { answer(session, {ones(1)}); }, fails_with("out of range"));
    EXPECT_EQ(builds(session), expected_builds);
  }
}

TEST(Session, RetriesNeitherAnInterruptionNorTheMemoryLimit) {
  const Session session = session_of({open_vector("x")}, doubled, {}, {.backend = "reference", .max_memory = 2000});
  EXPECT_THAT([&] { answer(session, {ones(1)}, {.poll = [] { fail("stop"); }}); }, fails_with("stop"));
  EXPECT_THAT([&] { answer(session, {ones(1000)}); }, fails_with("memory limit of 2000"));
  EXPECT_EQ(builds(session), 1);
  EXPECT_THAT(answer(session, {ones(1)}), ElementsAre(2));
}

TEST(Session, SpecializesOnlyTheCallsThatOverrideAFallback) {
  InputSpec bias = open_vector("bias", 1);
  bias.fallback = vector_of({10});
  const Session session = session_of({bias, open_vector("x")}, sum);
  ASSERT_EQ(session.inputs().size(), 1);
  EXPECT_EQ(session.optional_inputs().at(0).name, "bias");
  EXPECT_THAT(answer(session, {ones(1)}), ElementsAre(11));
  EXPECT_EQ(builds(session), 1);
  EXPECT_THAT(answer(session, {ones(1), vector_of({20})}), ElementsAre(21));
  EXPECT_THAT(answer(session, {ones(1), vector_of({30})}), ElementsAre(31));
  EXPECT_THAT(answer(session, {ones(1)}), ElementsAre(11));
  EXPECT_EQ(builds(session), 2);
}

Session running_total() {
  const auto build = [](Builder&, const Values& in) { return Values(2, in[0] + in[1]); };
  return session_of({open_vector("x", 1)}, build, {{"total", vector_of({100})}});
}

TEST(Session, KeepsEachStreamApart) {
  const Session session = running_total();
  State first = session.new_state();
  State second = session.new_state();
  EXPECT_THAT(answer(session, {ones(1)}, {&first}), ElementsAre(101));
  EXPECT_THAT(answer(session, {ones(1)}, {&first}), ElementsAre(102));
  EXPECT_THAT(answer(session, {ones(1)}, {&second}), ElementsAre(101));
  EXPECT_THAT(answer(session, {ones(1)}), ElementsAre(101));
  EXPECT_THAT([&] { answer(running_total(), {ones(1)}, {&first}); }, fails_with("not made by this model"));
}

TEST(Session, KeepsTheStateFromFailuresAndFromTheCallersBuffers) {
  const Session session = running_total();
  State state = session.new_state();
  Tensors outputs = {ones(2)};
  EXPECT_THAT([&] { session.run(Tensors{ones(1)}, outputs, {&state}); },
              fails_with("expected float32[1], got float32[2]"));
  outputs = {ones(1)};
  session.run(Tensors{ones(1)}, outputs, {&state});
  outputs[0].elements<float>()[0] = -1;
  EXPECT_THAT(answer(session, {ones(1)}, {&state}), ElementsAre(102));
}

TEST(Session, ServesManyThreadsWhileItsCacheTurnsOver) {
  const Session session = session_of({{"x", DType::f32, std::nullopt}}, doubled);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = 0; i < 100; ++i) {
        const int64_t size = (i * 7 + thread) % 23;
        EXPECT_EQ(answer(session, {ones(size)}), std::vector<double>(size, 2));
      }
    });
  }
}

}  // namespace
}  // namespace ferrule::testing
