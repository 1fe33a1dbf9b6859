// The promise: an item's answer has the same bits in any company, on any number of threads.

#include <gtest/gtest.h>

#include <future>

#include "engine/scheduler/scheduler.h"
#include "tests/engine/graph_builder.h"

namespace ragtime {
namespace {

// A random stack of layers over [batch, steps, width], or over [steps, width].
class RandomNetwork {
 public:
  RandomNetwork(unsigned seed, bool batched) : random_(seed), g_(seed), batched_(batched) {
    input_width_ = width_ = random_.Int(1, 70);
    x_ =
        g_.Input("x", DType::kFloat32, WithBatch({GraphBuilder::kAny, width_}, GraphBuilder::kAny));
    using Self = RandomNetwork;
    std::vector layers = {&Self::Dense,     &Self::Dense,           &Self::Residual,
                          &Self::Norm,      &Self::SoftmaxOverTime, &Self::CentreOverTime,
                          &Self::Attention, &Self::MixOverTime,     &Self::Elementwise,
                          &Self::Stride,    &Self::KeepSomeSteps,   &Self::Recur,
                          &Self::Convolve,  &Self::Convolve};
    for (int i = 0; i < 6; ++i) (this->*layers[random_.Int(0, std::ssize(layers) - 1)])();
  }

  std::shared_ptr<const Model> Load(kernels::Isa isa, int64_t max_rows) const {
    Settings settings = {.max_rows = max_rows};
    if (!batched_) settings.batch_axis.emplace(std::nullopt);
    return g_.Load(x_, settings, {.isa = isa});
  }

  Item RandomItem() {
    const int64_t steps = random_.Int(1, random_.Int(0, 4) == 0 ? 150 : 12);
    const int64_t batch = random_.Int(0, 5) == 0 ? 2 : 1;
    return {RandomTensor(random_, WithBatch({steps, input_width_}, batch))};
  }

 private:
  Shape WithBatch(Shape shape, int64_t batch) const {
    if (batched_) shape.insert(shape.begin(), batch);
    return shape;
  }

  ValueId Project(ValueId x, int64_t from, int64_t to) {
    return g_("Add", {g_("MatMul", {x, g_.Weights({from, to})}), g_.Weights({to})});
  }
  ValueId Swap(ValueId x, Shape order) {
    for (int64_t& axis : order) axis += int{batched_};
    return g_("Transpose", {x}, {{"perm", WithBatch(order, 0)}});
  }
  ValueId Activate(ValueId x) {
    const char* functions[] = {"Identity", "Relu", "Sigmoid", "Tanh", "Gelu", "Erf"};
    return g_(functions[random_.Int(0, 5)], {x});
  }

  void Dense() {
    const int64_t from = std::exchange(width_, random_.Int(1, 150));
    x_ = Activate(Project(x_, from, width_));
  }
  void Residual() { x_ = Activate(g_("Add", {x_, Project(x_, width_, width_)})); }
  void Norm() { x_ = g_("LayerNormalization", {x_, g_.Weights({width_}), g_.Weights({width_})}); }
  void SoftmaxOverTime() { x_ = g_("Softmax", {x_}, {{"axis", int64_t{-2}}}); }
  void CentreOverTime() {
    x_ = g_("Add", {Project(g_("ReduceMean", {x_, g_.List({-2})}), width_, width_), x_});
  }
  void MixOverTime() {
    const ValueId mixed = g_("MatMul", {x_, g_("Tanh", {g_("MatMul", {Swap(x_, {1, 0}), x_})})});
    x_ = g_("Tanh", {g_("CumSum", {mixed, g_.List({-2})})});
  }
  void Elementwise() {
    x_ = g_("Mul", {g_("Softmax", {x_}), Activate(g_("Sub", {x_, g_.Weights({})}))});
  }
  void Stride() {
    x_ = g_("Slice", {x_, g_.List({0}), g_.List({999}), g_.List({-2}), g_.List({2})});
  }

  void Attention() {
    const int64_t heads = random_.Int(1, 4);
    const int64_t features = random_.Int(1, 33);
    const auto split = [&](const Shape& order) {
      const ValueId flat = Project(x_, width_, heads * features);
      return Swap(g_("Reshape", {flat, g_.List(WithBatch({0, heads, features}, 0))}), order);
    };
    const ValueId weights = g_("Softmax", {g_("MatMul", {split({1, 0, 2}), split({1, 2, 0})})});
    const ValueId mixed = Swap(g_("MatMul", {weights, split({1, 0, 2})}), {1, 0, 2});
    width_ = heads * features;
    x_ = g_("Reshape", {mixed, g_.List(WithBatch({0, width_}, 0))});
  }

  // Along the steps: dense, depthwise, transposed or pooling, and then perhaps with a residual.
  void Convolve() {
    const int64_t kind = random_.Int(0, 3);
    const int64_t kernel = 2 * random_.Int(0, 2) + 1;
    const int64_t stride = kind == 2 ? 1 : random_.Int(1, 2);
    const ValueId x = g_("Transpose", {batched_ ? x_ : g_("Unsqueeze", {x_, g_.List({0})})},
                         {{"perm", Shape{0, 2, 1}}});
    Attributes attributes = {{"kernel_shape", Shape{kernel}},
                             {"strides", Shape{stride}},
                             {"pads", Shape{kernel / 2, kernel / 2}}};
    if (kind == 1) attributes["group"] = width_;
    ValueId y = kind == 3
                    ? g_(random_.Coin() ? "MaxPool" : "AveragePool", {x}, attributes)
                    : g_(kind == 2 ? "ConvTranspose" : "Conv",
                         {x, g_.Weights({width_, kind == 1 ? 1 : width_, kernel})}, attributes);
    if (random_.Coin()) y = g_("Add", {y, stride == 1 ? x : g_("GlobalAveragePool", {x})});
    x_ = g_("Transpose", {Activate(y)}, {{"perm", Shape{0, 2, 1}}});
    if (!batched_) x_ = g_("Squeeze", {x_, g_.List({0})});
  }

  void Recur() {
    constexpr std::pair<const char*, int> kCells[] = {{"LSTM", 4}, {"GRU", 3}, {"RNN", 1}};
    const auto [op, gates] = kCells[random_.Int(0, 2)];
    const int64_t units = random_.Int(1, 40);
    const ValueId x = batched_ ? x_ : g_("Unsqueeze", {x_, g_.List({0})});
    const ValueId y =
        g_(op, {x, g_.Weights({2, gates * units, width_}), g_.Weights({2, gates * units, units})},
           {{"direction", "bidirectional"}, {"layout", int64_t{1}}});
    width_ = 2 * units;
    x_ = g_("Reshape", {y, g_.List(WithBatch({-1, width_}, 0))});
  }

  // How many depends on the data, but at least one.
  void KeepSomeSteps() {
    const ValueId sums =
        g_("ReduceSum", {x_, g_.List(WithBatch({-1}, 0))}, {{"keepdims", int64_t{0}}});
    const ValueId high = g_("Greater", {sums, g_("ReduceMean", {sums})});
    const ValueId places = g_("Reshape", {g_("NonZero", {high}), g_.List({-1})});
    const ValueId some = g_("Concat", {g_.List({0}), places}, {{"axis", int64_t{0}}});
    x_ = g_("Gather", {x_, some}, {{"axis", int64_t{-2}}});
  }

  Random random_;
  GraphBuilder g_;
  const bool batched_;
  int64_t input_width_;
  int64_t width_;
  ValueId x_;
};

std::future<std::vector<Tensor>> Submit(Scheduler& scheduler, std::shared_ptr<const Model> model,
                                        std::vector<Item> items,
                                        std::atomic<int>& shared_minibatches) {
  const auto answer = std::make_shared<std::promise<absl::StatusOr<Results>>>();
  Request request = {std::move(model), std::move(items), {{0}}};
  request.observer = [&](const Minibatch& minibatch, StepTimes) {
    shared_minibatches += int{minibatch.members.size() > 1};
  };
  scheduler.Submit(std::move(request), [answer](absl::StatusOr<Results> results, Clock::duration) {
    answer->set_value(std::move(results));
  });
  return std::async(std::launch::deferred,
                    [answer] { return Must(answer->get_future().get())[0]; });
}

class SameBitsTest : public testing::TestWithParam<kernels::Isa> {};

TEST_P(SameBitsTest, AloneAndInAnyCompany) {
  Scheduler lone({.threads = 1});
  std::atomic<int> shared_minibatches = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Random random(seed);
    RandomNetwork network(seed, /*batched=*/seed % 2 == 0);
    const auto one_by_one = network.Load(GetParam(), 1);
    std::vector<Item> items;
    std::vector<Tensor> alone;
    for (int i = 0; i < 20; ++i) {
      items.push_back(network.RandomItem());
      alone.push_back(Submit(lone, one_by_one, {items.back()}, shared_minibatches).get()[0]);
    }

    for (const int threads : {1, 2, 5}) {
      Scheduler scheduler({.threads = threads});
      const auto model = network.Load(GetParam(), int64_t{1} << random.Int(3, 11));
      std::vector<std::vector<int64_t>> picks(8);
      std::vector<std::future<std::vector<Tensor>>> answers;
      for (std::vector<int64_t>& picked : picks) {
        std::vector<Item> request(random.Int(1, 7));
        for (Item& item : request) item = items[picked.emplace_back(random.Int(0, 19))];
        answers.push_back(Submit(scheduler, model, std::move(request), shared_minibatches));
        if (random.Int(0, 3) == 0) answers.back().wait();  // So that some have idle helpers.
      }
      for (size_t request = 0; request < picks.size(); ++request) {
        const std::vector<Tensor> results = answers[request].get();
        for (size_t i = 0; i < results.size(); ++i) {
          ASSERT_TRUE(results[i] == alone[picks[request][i]]) << threads << " threads";
        }
      }
    }
  }
  EXPECT_GT(shared_minibatches, 100);
}

INSTANTIATE_TEST_SUITE_P(Host, SameBitsTest, testing::ValuesIn(kernels::HostIsas()),
                         [](const auto& info) { return std::string(IsaName(info.param)); });

}  // namespace
}  // namespace ragtime
