// Long nodes have checkpoints, and what a stopped node wrote goes nowhere.

#include <gmock/gmock.h>

#include <functional>

#include "engine/executor/run.h"
#include "engine/executor/stragglers.h"
#include "tests/engine/graph_builder.h"

namespace ragtime {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kAny = GraphBuilder::kAny;

std::shared_ptr<MemoryBudget> AmpleBudget() { return std::make_shared<MemoryBudget>(1 << 30); }

// Counts the checkpoints, and abandons a request at the chosen one.
class Canceller : public Parallel {
 public:
  Canceller(MemoryBudget& victim, int fatal) : victim_(victim), fatal_(fatal) {}

  void Pause() override {
    if (++count_ == fatal_) victim_.Abandon();
  }
  int count() const { return count_; }

 private:
  MemoryBudget& victim_;
  const int fatal_;
  int count_ = 0;
};

struct LongNode {
  std::string name;
  Shape shape;
  std::function<ValueId(GraphBuilder&, ValueId x)> build;
};

void PrintTo(const LongNode& node, std::ostream* out) { *out << node.name; }

std::vector<LongNode> LongNodes() {
  using G = GraphBuilder;
  const Attributes window = {{"kernel_shape", Shape{15, 15}}};
  return {
      {"Attention",
       {1, 4096, 8},
       [](G& g, ValueId x) {
         const ValueId keys = g("Transpose", {x}, {{"perm", Shape{0, 2, 1}}});
         return g("MatMul", {g("Softmax", {g("MatMul", {x, keys})}), x});
       }},
      {"Lstm",
       {2000, 1, 8},
       [](G& g, ValueId x) {
         return g("LSTM", {x, g.Weights({1, 128, 8}), g.Weights({1, 128, 32})},
                  {{"hidden_size", int64_t{32}}});
       }},
      {"Linear",
       {1, 4096, 512},
       [](G& g, ValueId x) {
         return g("MatMul", {x, g.Weights({512, 512})});
       }},
      {"Conv",
       {1, 32, 128, 128},
       [](G& g, ValueId x) {
         return g("Conv", {x, g.Weights({64, 32, 5, 5})});
       }},
      {"Winograd",
       {1, 64, 128, 128},
       [](G& g, ValueId x) {
         return g("Conv", {x, g.Weights({64, 64, 3, 3})});
       }},
      {"ConvTranspose",
       {1, 32, 128, 128},
       [](G& g, ValueId x) {
         return g("ConvTranspose", {x, g.Weights({32, 16, 3, 3})});
       }},
      {"Pool", {1, 16, 128, 128}, [=](G& g, ValueId x) { return g("AveragePool", {x}, window); }},
      {"Sin", {1, 2048, 1024}, [](G& g, ValueId x) { return g("Sin", {x}); }},
      {"ReduceSum",
       {1, 2048, 1024},
       [](G& g, ValueId x) {
         return g("ReduceSum", {x, g.List({1})});
       }},
      {"BroadcastAdd",
       {1, 2048, 1024},
       [](G& g, ValueId x) {
         return g("Add", {x, g.Weights({1024})});
       }},
      {"Transpose",
       {1, 2048, 1024},
       [](G& g, ValueId x) {
         return g("Transpose", {x}, {{"perm", Shape{0, 2, 1}}});
       }},
      {"Concat",
       {1, 1024, 1024},
       [](G& g, ValueId x) {
         return g("Concat", {x, x}, {{"axis", int64_t{2}}});
       }},
      {"Pad",
       {1, 2048, 1024},
       [](G& g, ValueId x) {
         return g("Pad", {x, g.List({0, 1, 1, 0, 1, 1})});
       }},
      {"Expand",
       {1, 2048, 1},
       [](G& g, ValueId x) {
         return g("Expand", {x, g.List({1, 2048, 1024})});
       }},
      {"Resize",
       {1, 512, 512},
       [](G& g, ValueId x) {
         return g("Resize", {x, kNoValue, kNoValue, g.List({1, 1024, 2048})});
       }},
      {"Det", {1, 200, 200}, [](G& g, ValueId x) { return g("Det", {x}); }},
      {"Dft", {1, 1 << 16, 1}, [](G& g, ValueId x) { return g("DFT", {x}); }},
      {"Unique", {1, 100'000}, [](G& g, ValueId x) { return g("Unique", {x}); }},
  };
}

class StoppingTest : public testing::TestWithParam<LongNode> {
 protected:
  StoppingTest() {
    GraphBuilder g;
    model_ = g.Load(GetParam().build(g, g.Input("x", DType::kFloat32, GetParam().shape)));
    Random random(0);
    input_ = RandomTensor(random, GetParam().shape);
  }

  // Runs one item for each owner, and returns the output of the last, if it is live.
  Tensor RunAll(BatchLayout& layout, Parallel& parallel) {
    ragtime::Run run(model_->plan(), layout, arena_,
                     [&](int, int) -> const Tensor& { return input_; });
    while (!run.done()) run.Step(parallel);
    const int last = layout.size() - 1;
    return layout.live(last) ? run.output(last, 0) : Tensor();
  }

  std::shared_ptr<const Model> model_;
  Tensor input_;
  Arena arena_;
};

TEST_P(StoppingTest, CancelledItemStopsInsideTheNodeAndItsNeighbourKeepsItsBits) {
  const auto neighbour = AmpleBudget();
  BatchLayout alone({{neighbour}});
  Canceller counter(*neighbour, /*fatal=*/0);
  const Tensor expected = RunAll(alone, counter);
  ASSERT_TRUE(alone.live(0));
  ASSERT_GE(counter.count(), 3);

  const auto victim = AmpleBudget();
  BatchLayout cancelled({{victim}});
  Canceller canceller(*victim, /*fatal=*/1);
  EXPECT_FALSE(RunAll(cancelled, canceller).present());
  EXPECT_TRUE(absl::IsAborted(cancelled.status(0)));
  EXPECT_LT(canceller.count(), counter.count());
  EXPECT_EQ(victim->used(), 0);

  const auto second_victim = AmpleBudget();
  BatchLayout both({{second_victim}, {neighbour}});
  Canceller in_company(*second_victim, /*fatal=*/2);
  EXPECT_TRUE(RunAll(both, in_company) == expected);
  EXPECT_TRUE(absl::IsAborted(both.status(0)));
}

INSTANTIATE_TEST_SUITE_P(Nodes, StoppingTest, testing::ValuesIn(LongNodes()),
                         [](const auto& info) { return info.param.name; });

TEST(ScratchTest, DoesNotCountTowardsTheRequestsLimit) {
  GraphBuilder g;
  const auto model = g.Load(g("Det", {g.Input("x", DType::kFloat32, {1, kAny, kAny})}));
  Random random(0);
  const Tensor x = RandomTensor(random, {1, 100, 100});
  const auto status_with_heap = [&](int64_t heap_bytes) {
    // The input fits this limit, but Det's copy of it in doubles would not.
    BatchLayout layout({{std::make_shared<MemoryBudget>(x.byte_size() + 100)}});
    Arena arena = Arena().ChargingHeapTo(std::make_shared<MemoryBudget>(heap_bytes));
    Parallel serial;
    ragtime::Run run(model->plan(), layout, arena, [&](int, int) -> const Tensor& { return x; });
    while (!run.done()) run.Step(serial);
    return layout.status(0);
  };
  EXPECT_TRUE(status_with_heap(4 * x.byte_size()).ok());
  EXPECT_TRUE(IsOutOfMemory(status_with_heap(2 * x.byte_size())));
}

class StragglersTest : public testing::Test {
 protected:
  StragglersTest() {
    for (int i = 0; i < layout_.size(); ++i) stragglers_.Watch(layout_.item(i).owner.get());
  }

  bool MustStop(const std::vector<int>& going, Stragglers::Clock::duration since_start) {
    return stragglers_.MustStop(layout_, going, start_ + since_start);
  }

  const std::shared_ptr<MemoryBudget> first_ = AmpleBudget();
  const std::shared_ptr<MemoryBudget> second_ = AmpleBudget();
  const BatchLayout layout_{{{first_}, {first_}, {second_}}};
  const Stragglers::Clock::time_point start_;
  Stragglers stragglers_{start_};
};

TEST_F(StragglersTest, StopOnceAnotherRequestHasWaitedLong) {
  EXPECT_FALSE(MustStop({0, 1, 2}, 1ms));
  EXPECT_FALSE(MustStop({0}, 51ms));
  EXPECT_TRUE(MustStop({0}, 52ms));
  EXPECT_FALSE(MustStop({2}, 1h));  // The last request is never stopped.
}

TEST_F(StragglersTest, SlowRequestWaitsInProportionToItsOwnTime) {
  EXPECT_FALSE(MustStop({0, 2}, 0s));
  EXPECT_FALSE(MustStop({0, 2}, 1s));
  EXPECT_FALSE(MustStop({2}, 4s));
  EXPECT_TRUE(MustStop({2}, 5s));
}

TEST_F(StragglersTest, NobodyStopsForARequestThatIsGone) {
  EXPECT_FALSE(MustStop({0}, 0s));
  second_->Abandon();
  EXPECT_FALSE(MustStop({0}, 1h));
}

}  // namespace
}  // namespace ragtime
