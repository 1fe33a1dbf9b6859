// Computing only the outputs and the rows that are needed.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/executor/run.h"
#include "engine/tensor/lines.h"
#include "tests/engine/graph_builder.h"

namespace ragtime {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Ops = std::vector<std::string>;

constexpr int64_t kAny = GraphBuilder::kAny;
constexpr int64_t kWidth = 24;
constexpr Need kNothing = {Need::kNothing};
constexpr Need kAll = {Need::kEverything};
constexpr Need kFirst = {Need::kOneRow, {1, 0}};
constexpr Need kLast = {Need::kOneRow, {1, -1}};
const std::string kLinear = "ragtime.Linear";
const std::string kAttention = "ragtime.Attention";

// Adds up all that a request ever allocates, which is a measure of the work done for it.
class CountingBudget final : public MemoryBudget {
 public:
  CountingBudget() : MemoryBudget(int64_t{1} << 40) {}
  int64_t total() const { return total_; }

 private:
  absl::Status Take(int64_t bytes) override {
    total_ += bytes;
    return MemoryBudget::Take(bytes);
  }

  int64_t total_ = 0;
};

struct Result {
  absl::Status status;
  std::vector<Tensor> outputs;  // Absent where nothing was needed.
  int64_t bytes = 0;
};

// Returns the row of a tensor that is needed, with a size of 1 along its axis, or else all of it.
Tensor Needed(const Tensor& whole, Need need) {
  if (need.kind != Need::kOneRow) return whole;
  const Lines lines(whole.shape(), need.row.axis);
  const int64_t index = need.row.index + (need.row.index < 0 ? lines.length : 0);
  std::vector<float> values(lines.count);
  for (int64_t line = 0; line < lines.count; ++line)
    values[line] = whole.data<float>()[lines.At(line, index)];
  Shape shape = whole.shape();
  shape[need.row.axis] = 1;
  return Tensor::Of<float>(shape, values);
}

class SkippingTest : public testing::Test {
 protected:
  ValueId Dense(ValueId from, int64_t columns = kWidth) {
    return g_("MatMul", {from, g_.Weights({kWidth, columns})});
  }
  ValueId Norm(ValueId from) {
    return g_("LayerNormalization", {from, g_.Weights({kWidth}), g_.Weights({kWidth})});
  }
  ValueId Transpose(ValueId from, const Shape& order) {
    return g_("Transpose", {from}, {{"perm", order}});
  }
  ValueId Pick(ValueId from, int64_t index) {
    const ValueId indices = g_.Constant(Tensor::Of<int64_t>({}, {index}));
    return g_("Gather", {from, indices}, {{"axis", int64_t{1}}});
  }
  ValueId Slice(ValueId from, int64_t start, int64_t end, int64_t axis, int64_t stride = 1) {
    return g_("Slice",
              {from, g_.List({start}), g_.List({end}), g_.List({axis}), g_.List({stride})});
  }

  // A transformer's layer, without its second half. The mask differs from query to query.
  ValueId Layer(ValueId from) {
    const auto heads = [&](const Shape& order) {
      return Transpose(g_("Reshape", {Dense(from), g_.List({0, 0, 3, kWidth / 3})}), order);
    };
    const ValueId queries = heads({0, 2, 1, 3});
    const ValueId mask =
        g_("Unsqueeze", {g_("MatMul", {x_, Transpose(x_, {0, 2, 1})}), g_.List({1})});
    const ValueId scores = g_("Add", {g_("MatMul", {queries, heads({0, 2, 3, 1})}), mask});
    const ValueId mixed = g_("MatMul", {g_("Softmax", {scores}), heads({0, 2, 1, 3})});
    const ValueId joined = g_("Reshape", {Transpose(mixed, {0, 2, 1, 3}), g_.List({0, 0, kWidth})});
    return Norm(g_("Add", {Dense(joined), from}));
  }

  void Load(const std::vector<ValueId>& outputs, kernels::Isa isa = Target().isa) {
    model_ = Must(Model::FromGraph(g_.Build(outputs), {}, {.isa = isa}));
  }

  Item Sequences(int64_t steps, int64_t batch = 1) {
    return {RandomTensor(random_, {batch, steps, kWidth})};
  }

  // Returns the operators of the steps that compute one row.
  Ops Selected(const Item& item, const Needs& needs) const {
    const Plan& plan = model_->plan();
    std::vector<ValueInfo> inputs;
    for (const Tensor& input : item) inputs.push_back(ValueInfo::Of(input));
    Symbols symbols;
    const std::vector<ValueInfo> infos = Must(plan.InferValues(inputs, symbols));
    const RowSelection selection(plan, Demand(plan, needs), [&](ValueId id) { return infos[id]; });
    Ops ops;
    for (const Plan::Step& step : plan.steps()) {
      if (selection.Find(step.outputs[0]) != nullptr) ops.push_back(step.op);
    }
    return ops;
  }

  std::vector<Result> RunTogether(const std::vector<Item>& items, const std::vector<Needs>& needs) {
    std::vector<std::shared_ptr<CountingBudget>> budgets;
    BatchLayout layout;
    for (size_t i = 0; i < items.size(); ++i)
      layout.Add({.owner = budgets.emplace_back(std::make_shared<CountingBudget>())});
    Parallel serial;
    const auto input_of = [&](int item, int input) -> const Tensor& { return items[item][input]; };
    ragtime::Run run(model_->plan(), layout, arena_, input_of, needs);
    while (!run.done()) run.Step(serial);

    std::vector<Result> results;
    for (int i = 0; i < layout.size(); ++i) {
      Result& result = results.emplace_back(Result{layout.status(i), {}, budgets[i]->total()});
      for (int j = 0; layout.live(i) && j < std::ssize(needs[i]); ++j)
        result.outputs.push_back(needs[i][j] == kNothing ? Tensor() : run.output(i, j));
    }
    return results;
  }

  Result RunAlone(const Item& item, const Needs& needs) { return RunTogether({item}, {needs})[0]; }

  // Expects what is needed of a result to have the bits that it has when all is computed.
  void ExpectSameBits(const Result& result, const Item& item, const Needs& needs) {
    const Result whole = RunAlone(item, Needs(needs.size(), kAll));
    Must(result.status);
    Must(whole.status);
    for (size_t j = 0; j < needs.size(); ++j) {
      if (needs[j] == kNothing) continue;
      const bool is_whole = result.outputs[j].shape() == whole.outputs[j].shape();
      EXPECT_TRUE(result.outputs[j] == Needed(whole.outputs[j], is_whole ? kAll : needs[j]));
    }
  }

  // Returns the steps that compute one row, and checks the result.
  Ops Check(const Needs& needs, const Item& item) {
    ExpectSameBits(RunAlone(item, needs), item, needs);
    return Selected(item, needs);
  }
  Ops Check(const Needs& needs) { return Check(needs, Sequences(37)); }

  GraphBuilder g_;
  const ValueId x_ = g_.Input("x", DType::kFloat32, {kAny, kAny, kWidth});
  std::shared_ptr<const Model> model_;
  Random random_{0};
  Arena arena_;
};

TEST_F(SkippingTest, LastLayerKeepsOnlyItsKeysAndValuesWhole) {
  const ValueId y = Layer(Layer(x_));
  for (const kernels::Isa isa : kernels::HostIsas()) {
    Load({y}, isa);
    for (const Need need : {kFirst, kLast, Need{Need::kOneRow, {1, 20}}}) {
      EXPECT_THAT(Check({need}), ElementsAre(kLinear, "Reshape", kAttention, "Reshape", kLinear,
                                             "LayerNormalization"));
    }
  }
}

TEST_F(SkippingTest, ModelThatReadsOneStepNeedsNoReduction) {
  const ValueId states = Layer(x_);
  for (const ValueId step : {Pick(states, 0), Pick(states, -1), Slice(states, 0, 1, 1),
                             Slice(states, -1, kMaxElements, -2)}) {
    Load({Dense(step), states});
    for (const int64_t batch : {1, 3})
      EXPECT_THAT(Check({kAll, kNothing}, Sequences(37, batch)), testing::Contains(kAttention));
    EXPECT_THAT(Check({kAll, kAll}), IsEmpty());
  }
}

TEST_F(SkippingTest, OtherIndicesAndSlicesReadEverything) {
  const ValueId states = Dense(x_);
  for (const ValueId part :
       {Pick(states, 1), Pick(states, -2), Slice(states, 0, 2, 1), Slice(states, -1, 20, 1),
        Slice(states, 0, 1, 2), Slice(states, 0, 1, 1, -1)}) {
    Load({part, states});
    EXPECT_THAT(Check({kAll, kNothing}), IsEmpty());
  }
}

TEST_F(SkippingTest, ReadersMustAgreeOnTheRow) {
  const ValueId states = Dense(x_);
  Load({Pick(states, 0), states});
  EXPECT_THAT(Check({kAll, kFirst}), ElementsAre(kLinear));
  EXPECT_THAT(Check({kAll, kLast}), IsEmpty());
  EXPECT_THAT(Check({kAll, Need{Need::kOneRow, {0, 0}}}, Sequences(5, 2)), IsEmpty());
}

TEST_F(SkippingTest, StopsAtWhatMixesTheSteps) {
  const ValueId states = Dense(x_);
  const ValueId one = g_.Constant(Tensor::Of<int64_t>({}, {1}));
  for (const ValueId mixed :
       {g_("Softmax", {states}, {{"axis", int64_t{1}}}), g_("CumSum", {states, one}),
        g_("Concat", {states, states}, {{"axis", int64_t{1}}}), Slice(states, -1, -999, 1, -1)}) {
    Load({Dense(mixed)});
    EXPECT_THAT(Check({kLast}), ElementsAre(kLinear));
  }
  Load({Dense(g_("Sub", {states, g_("ReduceMean", {states, g_.List({1})})}))});
  EXPECT_THAT(Check({kLast}), ElementsAre("Sub", kLinear));
}

TEST_F(SkippingTest, FollowsARowThroughOtherAxesChanges) {
  const ValueId both = Dense(x_, 2 * kWidth);
  const ValueId gated = g_("Mul", {Slice(both, 0, kWidth, 2), Slice(both, kWidth, 99, 2)});
  Load({Transpose(g_("Concat", {gated, x_}, {{"axis", int64_t{-1}}}), {1, 0, 2})});
  EXPECT_THAT(Check({Need{Need::kOneRow, {0, -1}}}),
              ElementsAre(kLinear, "Slice", "Slice", "Mul", "Concat", "Transpose"));
}

TEST_F(SkippingTest, ShapesAreThoseOfTheWholeValue) {
  const ValueId states = g_("Sin", {Dense(x_)});
  const ValueId flat = Dense(g_("Reshape", {states, g_.List({-1, kWidth})}));
  const ValueId sizes = g_("Shape", {states});
  Load({g_("Reshape", {flat, sizes}), sizes});
  EXPECT_THAT(Check({kLast, kAll}), ElementsAre(kLinear, "Sin", "Reshape", kLinear, "Reshape"));
  // The last steps of several sequences are not one row of the flat value.
  EXPECT_THAT(Check({kLast, kAll}, Sequences(5, 2)), IsEmpty());
}

TEST_F(SkippingTest, ReshapeThatMovesTheStepsIsNotFollowed) {
  Load({g_("Reshape", {Dense(x_), g_.List({0, kWidth, -1})})});
  EXPECT_THAT(Check({kLast}), IsEmpty());
}

TEST_F(SkippingTest, SequencesOfOneStepOrNoneRunAsTheyAre) {
  Load({Norm(Dense(x_))});
  EXPECT_THAT(Check({kLast}, Sequences(1)), IsEmpty());
  EXPECT_THAT(Check({kLast}, Sequences(0)), IsEmpty());
}

TEST_F(SkippingTest, InputsThatDoNotFitFailAsTheyDoWhole) {
  const ValueId other = g_.Input("other", DType::kFloat32, {kAny, kAny, kWidth});
  Load({g_("Mul", {Dense(x_), other})});
  EXPECT_THAT(Check({kLast}, {Sequences(5)[0], Sequences(1)[0]}), ElementsAre(kLinear, "Mul"));
  const Item unequal = {Sequences(5)[0], Sequences(7)[0]};
  EXPECT_FALSE(RunAlone(unequal, {kAll}).status.ok());
  EXPECT_EQ(RunAlone(unequal, {kLast}).status, RunAlone(unequal, {kAll}).status);
}

TEST_F(SkippingTest, EachItemOfAMinibatchGetsOnlyItsOwnWork) {
  constexpr int64_t kColumns = 500;
  const ValueId states = Layer(x_);
  Load({Dense(states, kColumns), g_("Sin", {states})});
  std::vector<Item> items;
  std::vector<Needs> needs;
  for (const Need wide : {kAll, kLast, kNothing, kFirst}) {
    for (const Need narrow : {kNothing, kAll, kLast}) {
      items.push_back(Sequences(random_.Int(2, 40)));
      needs.push_back({wide, narrow});
    }
  }
  const std::vector<Result> results = RunTogether(items, needs);
  for (size_t i = 0; i < items.size(); ++i) {
    ExpectSameBits(results[i], items[i], needs[i]);
    EXPECT_EQ(results[i].bytes, RunAlone(items[i], needs[i]).bytes);
  }

  const Item item = Sequences(30);
  const auto bytes = [&](Need wide) { return RunAlone(item, {wide, kAll}).bytes; };
  EXPECT_EQ(bytes(kAll) - bytes(kNothing), 30 * kColumns * sizeof(float));
  EXPECT_EQ(bytes(kLast) - bytes(kNothing), (kWidth + kColumns) * sizeof(float));
}

TEST_F(SkippingTest, NodeFailsOnlyTheItemsThatNeedIt) {
  Load({Dense(x_), Pick(x_, 9)});
  const Item item = Sequences(3);
  const std::vector<Result> results =
      RunTogether({item, item, item}, {{kAll, kNothing}, {kAll, kAll}, {kLast, kNothing}});
  Must(results[0].status);
  EXPECT_THAT(std::string(results[1].status.message()), HasSubstr("index 9 is outside"));
  EXPECT_TRUE(results[2].outputs[0] == Needed(results[0].outputs[0], kLast));
}

}  // namespace
}  // namespace ragtime
