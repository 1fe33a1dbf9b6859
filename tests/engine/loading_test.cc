// What a load charges to the weights' budget, and what it does when it cannot go on.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <limits>

#include "engine/framework/deferred.h"
#include "engine/onnx/import.h"
#include "ragtime/onnx/model.pb.h"
#include "tests/engine/graph_builder.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

// Remembers its peak, and can refuse one of the charges that it gets.
class WatchedBudget : public MemoryBudget {
 public:
  explicit WatchedBudget(int refused = -1)
      : MemoryBudget(std::numeric_limits<int64_t>::max()), refused_(refused) {}

  int charges() const { return charges_; }
  int64_t peak() const { return peak_; }

 private:
  absl::Status Take(int64_t bytes) override {
    if (charges_++ == refused_) return OutOfMemory("no room");
    peak_ = std::max(peak_, used() + bytes);
    return MemoryBudget::Take(bytes);
  }

  const int refused_;
  int charges_ = 0;
  int64_t peak_ = 0;
};

using Names = std::initializer_list<const char*>;

onnx::NodeProto& AddNode(onnx::GraphProto& graph, const char* op, Names inputs,
                         const char* output) {
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(op);
  for (const char* input : inputs) node.add_input(input);
  node.add_output(output);
  return node;
}

void AddInput(onnx::GraphProto& graph, const char* name, int type, int rank) {
  onnx::ValueInfoProto& input = *graph.add_input();
  input.set_name(name);
  input.mutable_type()->mutable_tensor_type()->set_elem_type(type);
  onnx::TensorShapeProto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
  for (int axis = 0; axis < rank; ++axis) shape.add_dim()->set_dim_param("size");
}

void AddWeights(onnx::GraphProto& graph, const char* name, const Tensor& weights) {
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  for (const int64_t size : weights.shape()) tensor.add_dims(size);
  tensor.set_raw_data(weights.data(), weights.byte_size());
}

// Both branches of an If look up an embedding, and multiply by a folded constant and by the
// embedding's transposed copy.
onnx::ModelProto MergedDecoder(int64_t words, int64_t width) {
  Random random(1);
  onnx::ModelProto model;
  model.add_opset_import()->set_version(21);
  onnx::GraphProto& graph = *model.mutable_graph();
  AddInput(graph, "ids", onnx::TensorProto::INT64, 2);
  AddInput(graph, "first", onnx::TensorProto::BOOL, 0);
  const Tensor table = RandomTensor(random, {words, width});
  AddWeights(graph, "table", table);
  AddWeights(graph, "head", Must(ReadWhole(DeferTranspose(table), nullptr)));
  AddWeights(graph, "layer", RandomTensor(random, {width, width}));
  onnx::NodeProto& choice = AddNode(graph, "If", {"first"}, "y");
  for (const char* name : {"then_branch", "else_branch"}) {
    onnx::AttributeProto& attribute = *choice.add_attribute();
    attribute.set_name(name);
    attribute.set_type(onnx::AttributeProto::GRAPH);
    onnx::GraphProto& branch = *attribute.mutable_g();
    AddNode(branch, "Gather", {"table", "ids"}, "x");
    AddNode(branch, "Neg", {"layer"}, "negated");
    AddNode(branch, "MatMul", {"x", "negated"}, "hidden");
    AddNode(branch, "MatMul", {"hidden", "head"}, "logits");
    branch.add_output()->set_name("logits");
  }
  graph.add_output()->set_name("y");
  return model;
}

class LoadingTest : public testing::Test {
 protected:
  ~LoadingTest() override { fs::remove(path_); }

  void Save(const onnx::ModelProto& model) const {
    std::ofstream(path_, std::ios::binary) << model.SerializeAsString();
  }

  const fs::path path_ = fs::path(testing::TempDir()) / fmt::format("loading{}.onnx", getpid());
};

TEST_F(LoadingTest, TheBudgetHoldsWhatTheModelKeeps) {
  constexpr int64_t kWords = 32'000, kWidth = 128, kBytes = (kWords + kWidth) * kWidth * 4;
  Save(MergedDecoder(kWords, kWidth));
  const auto budget = std::make_shared<WatchedBudget>();
  auto model = Must(Model::Load(path_, {}, {.weight_budget = budget}));
  const int64_t weights = model->plan().weight_bytes();
  EXPECT_GE(weights, kBytes);
  EXPECT_LT(weights, kBytes * 101 / 100);
  EXPECT_GT(budget->used(), weights);
  EXPECT_LT(budget->used(), weights + (64 << 10));
  model = nullptr;
  EXPECT_EQ(budget->used(), 0);
}

TEST_F(LoadingTest, AMatrixIsPackedWithoutASecondCopy) {
  onnx::ModelProto model = MergedDecoder(32'000, 128);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.mutable_initializer()->DeleteSubrange(1, 1);
  AddNode(*graph.mutable_node(0)->mutable_attribute(0)->mutable_g(), "Transpose", {"table"},
          "head");
  AddNode(*graph.mutable_node(0)->mutable_attribute(1)->mutable_g(), "Transpose", {"table"},
          "head");
  Save(model);
  const auto budget = std::make_shared<WatchedBudget>();
  const auto loaded = Must(Model::Load(path_, {}, {.weight_budget = budget}));
  EXPECT_LT(budget->peak(), 32'000 * 128 * 4 * 11 / 10);
}

TEST_F(LoadingTest, AnyRefusedChargeFailsTheLoad) {
  Save(MergedDecoder(256, 32));
  const auto ample = std::make_shared<WatchedBudget>();
  Must(Model::Load(path_, {}, {.weight_budget = ample}));
  ASSERT_GT(ample->charges(), 10);
  for (int refused = 0; refused < ample->charges(); ++refused) {
    const auto budget = std::make_shared<WatchedBudget>(refused);
    const absl::Status status = Model::Load(path_, {}, {.weight_budget = budget}).status();
    EXPECT_TRUE(IsOutOfMemory(status)) << "charge " << refused << ": " << status;
    EXPECT_EQ(budget->used(), 0);
  }
}

TEST_F(LoadingTest, ALargeGraphIsChargedThoughItHasNoWeights) {
  constexpr int64_t kNodes = 1000;
  GraphBuilder g;
  ValueId x = g.Input("x", DType::kFloat32, {GraphBuilder::kAny});
  for (int i = 0; i < kNodes; ++i) x = g("Sin", {x});
  const auto budget = std::make_shared<WatchedBudget>();
  const auto model = g.Load(x, {}, {.weight_budget = budget});
  EXPECT_GT(budget->used(), kNodes * int64_t{sizeof(Plan::Step) + sizeof(Value)});
}

TEST_F(LoadingTest, AConstantThatIsAListIsCharged) {
  constexpr int kFloats = 500'000;
  onnx::ModelProto model;
  model.add_opset_import()->set_version(21);
  onnx::GraphProto& graph = *model.mutable_graph();
  AddInput(graph, "ids", onnx::TensorProto::INT64, 2);
  onnx::AttributeProto& list = *AddNode(graph, "Constant", {}, "table").add_attribute();
  list.set_name("value_floats");
  list.set_type(onnx::AttributeProto::FLOATS);
  list.mutable_floats()->Resize(kFloats, 1);
  AddNode(graph, "Gather", {"table", "ids"}, "y");
  graph.add_output()->set_name("y");
  Save(model);
  const auto budget = std::make_shared<WatchedBudget>();
  const auto loaded = Must(Model::Load(path_, {}, {.weight_budget = budget}));
  EXPECT_EQ(budget->used() / kFloats, int64_t{sizeof(float)});
}

TEST_F(LoadingTest, AFileThatIsCutShortDuringTheLoadFailsIt) {
  Save(MergedDecoder(256, 32));
  Graph graph = Must(ImportOnnx(path_, nullptr));
  fs::resize_file(path_, fs::file_size(path_) - 1);
  EXPECT_THAT(Model::FromGraph(std::move(graph), {}, {}),
              Fails(absl::StatusCode::kAborted, "changed while it was being read"));
}

TEST_F(LoadingTest, AFileThatIsReplacedDuringTheLoadIsReadToItsEnd) {
  Save(MergedDecoder(256, 32));
  const int64_t bytes = Must(Model::Load(path_, {}, {}))->plan().weight_bytes();
  Graph graph = Must(ImportOnnx(path_, nullptr));
  fs::remove(path_);
  Save(MergedDecoder(64, 16));
  EXPECT_EQ(Must(Model::FromGraph(std::move(graph), {}, {}))->plan().weight_bytes(), bytes);
}

// Each shape takes another way to the columns: whole rows in one block or in several, and pieces of
// long rows.
TEST(DeferredTest, AnyRowsOfATransposeAreTheColumnsOfItsSource) {
  Random random(2);
  for (const Shape& shape : {Shape{30, 20}, Shape{3000, 100}, Shape{700, 3000}}) {
    const Tensor matrix = RandomTensor(random, shape);
    const auto read = [&](int64_t offset, absl::Span<std::byte> to) {
      std::copy_n(matrix.data() + offset, to.size(), to.data());
      return absl::OkStatus();
    };
    const Tensor transpose = DeferTranspose(DeferRead(DType::kFloat32, shape, "matrix", read));
    const int64_t first = shape[1] / 2, count = shape[1] / 10;
    std::vector<float> columns;
    for (int64_t i = 0; i < count * shape[0]; ++i)
      columns.push_back(matrix.data<float>()[i % shape[0] * shape[1] + first + i / shape[0]]);
    EXPECT_TRUE(Must(ReadRows(transpose, first, count, nullptr)) ==
                Tensor::Of<float>({count, shape[0]}, columns));
  }
}

TEST(DeferredTest, AFailedReadIsFinal) {
  int reads = 0;
  const Tensor weights = DeferRead(DType::kFloat32, {16, 16}, "weights", [&](int64_t, auto) {
    return reads++ == 0 ? absl::AbortedError("once") : absl::OkStatus();
  });
  EXPECT_THAT(ReadRows(weights, 0, 1, nullptr), Fails(absl::StatusCode::kAborted, "once"));
  EXPECT_THAT(ReadWhole(weights, nullptr), Fails(absl::StatusCode::kAborted, "once"));
}

}  // namespace
}  // namespace ragtime
