// Any bytes as an ONNX file: through loading, and one run of three items. The last of those must
// have the same bits alone, and in chunks if the model can be streamed. So must its gradient. The
// model's version number seeds the settings and the inputs.

#include <sys/time.h>

#include <algorithm>
#include <csignal>

#include "base/status.h"
#include "engine/executor/run.h"
#include "engine/model/derive.h"
#include "engine/model/items.h"
#include "engine/model/padded_output.h"
#include "engine/onnx/import.h"
#include "engine/sparse/sparse_model.h"
#include "engine/sparse/sparse_tensor.h"
#include "engine/tensor/nans.h"
#include "engine/tensor/padding.h"
#include "engine/tensor/strides.h"
#include "engine/tensor/strings.h"
#include "ragtime/onnx/model.pb.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/scratch.h"
#include "tests/random.h"

namespace ragtime::fuzz {
namespace {

constexpr int64_t kMostBytes = 2 << 20;  // Of a request, which keeps each run short.

absl::StatusOr<Item> RandomItem(const Model& model, Random& random) {
  const int64_t length = random.Int(0, 9);
  const bool alike = random.Int(0, 3) > 0, wild = random.Int(0, 5) == 0;
  const auto budget = std::make_shared<MemoryBudget>(kMostBytes / 4);
  Item item;
  for (const TensorSpec& spec : model.signature().inputs) {
    Shape shape = spec.has_rank ? spec.shape : Shape(random.Int(0, 4), TensorSpec::kDynamic);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] != TensorSpec::kDynamic) continue;
      shape[axis] = axis == spec.batch_axis ? 1 : alike ? length : random.Int(0, 9);
    }
    Arena heap;
    if (spec.dtype == DType::kString) {
      constexpr std::string_view kTexts[] = {"",  "a",        "a b  c",  "-1.5",
                                             "7", "Straße é", "\xff\xc3"};
      const int64_t step = random.Int(1, 6);
      const auto text = [&](int64_t i) { return kTexts[(i + 1) * step % std::size(kTexts)]; };
      RAGTIME_ASSIGN_OR_RETURN(item.emplace_back(), MakeStrings(shape, text, heap, budget));
      continue;
    }
    RAGTIME_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(spec.dtype, shape, heap, budget));
    const int64_t width = ElementBytes(spec.dtype);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      std::byte* element = tensor.mutable_data() + i * width;
      if (wild && spec.dtype != DType::kBool) {
        std::generate_n(element, width, [&] { return static_cast<std::byte>(random.Int(0, 255)); });
        continue;
      }
      const auto value = static_cast<double>(random.Int(0, 9) == 0 ? -1 : random.Int(0, 3));
      RAGTIME_ASSIGN_OR_RETURN(const Tensor scalar, PaddingScalar(spec.dtype, 1));
      std::copy_n(PaddingScalar(spec.dtype, value).value_or(scalar).data(), width, element);
    }
    item.push_back(std::move(tensor));
  }
  RAGTIME_RETURN_IF_ERROR(CheckItem(model, item, ""));
  return item;
}

// Abandons a budget after some CPU time, as a deadline would, since a Loop may go on and on.
class Alarm {
 public:
  explicit Alarm(MemoryBudget& budget) {
    watched_ = &budget;
    std::signal(SIGVTALRM, [](int) { watched_->Abandon(); });
    Set(200'000);
  }
  ~Alarm() { Set(0); }

 private:
  static void Set(int microseconds) {
    const itimerval timer = {.it_value = {.tv_usec = microseconds}};
    setitimer(ITIMER_VIRTUAL, &timer, nullptr);
  }

  static inline MemoryBudget* watched_ = nullptr;
};

using Results = std::vector<std::vector<Tensor>>;  // [output][item]

// As one minibatch, on this thread.
absl::StatusOr<Results> Answer(const Model& model, const std::vector<Item>& items) {
  const auto budget = std::make_shared<MemoryBudget>(kMostBytes);
  const Alarm alarm(*budget);
  BatchLayout layout(std::vector<BatchLayout::Item>(items.size(), {budget}));
  // Scratch space does not count towards the request's limit, so the arena bounds it.
  Arena heap = Arena().ChargingHeapTo(std::make_shared<MemoryBudget>(16 * kMostBytes));
  Parallel serial;
  Run run(model.plan(), layout, heap,
          [&](int item, int input) -> const Tensor& { return model.InputOf(items[item], input); });
  while (!run.done() && !budget->abandoned()) run.Step(serial);
  if (budget->abandoned()) return absl::DeadlineExceededError("it takes too long");

  Results results(model.plan().outputs().size());
  for (int item = 0; item < layout.size(); ++item) {
    RAGTIME_RETURN_IF_ERROR(layout.status(item));
    for (int i = 0; i < std::ssize(results); ++i) {
      RAGTIME_ASSIGN_OR_RETURN(Tensor result, WithPlainNans(run.output(item, i), heap, nullptr));
      results[i].push_back(std::move(result));
    }
  }
  return results;
}

void CheckRun(const Model& model, bool is_pure, absl::FunctionRef<absl::StatusOr<Item>()> draw) {
  std::vector<Item> items;
  for (int i = 0; i < 3; ++i) {
    absl::StatusOr<Item> item = draw();
    if (item.ok() && model.Rows(*item) < kMostBytes) items.push_back(*std::move(item));
  }
  if (items.empty()) return;
  const absl::StatusOr<Results> alone = Answer(model, {items.back()});
  const absl::StatusOr<Results> together = Answer(model, items);
  ExpectReason(alone.status());
  ExpectReason(together.status());
  if (!together.ok() || IsDeadlineExceeded(alone.status())) return;
  Expect(alone.ok() || !is_pure, "what runs in company runs alone");

  for (size_t i = 0; i < model.signature().outputs.size(); ++i) {
    const TensorSpec& spec = model.signature().outputs[i];
    Expect(!is_pure || (*together)[i].back() == (*alone)[i][0], "the bits are the same alone");
    Expect((*together)[i].back().dtype() == spec.dtype, "an output has its declared type");
    const absl::StatusOr<PaddedOutput> padded = PaddedOutput::Of(spec, (*together)[i], {});
    ExpectReason(padded.status());
    if (!padded.ok() || padded->byte_size() > kMostBytes) continue;
    Expect(std::ssize(padded->Values(*PaddingScalar(spec.dtype, 0))) == padded->byte_size(),
           "a padded output fills its shape");
  }
}

Tensor StepsOf(const Tensor& tensor, int axis, int64_t first, int64_t count) {
  Shape shape = tensor.shape();
  shape[axis] = count;
  Tensor steps = *Zeros(tensor.dtype(), shape, nullptr);
  if (steps.size() == 0) return steps;
  const Strides strides = DenseStrides(tensor.shape());
  const int64_t bytes = ElementBytes(tensor.dtype());
  CopyStrided(shape, bytes, tensor.data() + first * strides[axis] * bytes, strides,
              steps.mutable_data(), DenseStrides(shape));
  return steps;
}

void CheckChunks(const Model& model, bool is_pure, Random& random) {
  const Signature& signature = model.signature();
  const absl::StatusOr<Item> item = RandomItem(model, random);
  const absl::StatusOr<Results> whole = item.ok() ? Answer(model, {*item}) : item.status();
  if (!whole.ok() || !is_pure) return;

  constexpr int kChunks = 3;
  std::vector<int64_t> sent(signature.inputs.size()), received(signature.outputs.size());
  std::vector<Tensor> state;
  for (int n = 0; n < kChunks; ++n) {
    const bool is_last = n == kChunks - 1;
    Item chunk = *item;
    for (size_t i = 0; i < chunk.size(); ++i) {
      const std::optional<int> axis = signature.inputs[i].sequence_axis;
      if (!axis) continue;
      const int64_t left = chunk[i].shape()[*axis] - sent[i];
      const int64_t count = is_last ? left : random.Int(0, left);
      chunk[i] = StepsOf(chunk[i], *axis, std::exchange(sent[i], sent[i] + count), count);
    }
    Expect(model.state().Complete({"1", n == 0, is_last}, state, chunk).ok(), "a chunk completes");
    const absl::StatusOr<Results> results = Answer(model, {chunk});
    // Chunks hold more than the whole, and a value so far may be an index that is out of range.
    if (!results.ok()) return ExpectReason(results.status());

    for (size_t i = 0; i < signature.outputs.size(); ++i) {
      const Tensor &part = (*results)[i][0], &all = (*whole)[i][0];
      const std::optional<int> axis = signature.outputs[i].sequence_axis;
      if (!axis) {
        Expect(!is_last || part == all, "the last chunk has the whole sequence's summary");
        continue;
      }
      const int64_t count = part.shape()[*axis];
      const int64_t first = std::exchange(received[i], received[i] + count);
      Expect(is_last ? received[i] == all.shape()[*axis] : received[i] <= all.shape()[*axis],
             "the chunks have as many steps as the whole");
      Expect(part == StepsOf(all, *axis, first, count), "the chunks have the bits of the whole");
    }
    state.clear();
    for (size_t i = signature.outputs.size(); i < results->size(); ++i)
      state.push_back((*results)[i][0]);
    Expect(model.state().Check(state).ok(), "a streamed model takes its own state");
  }
}

void CheckGradient(const std::filesystem::path& file, const Model& model, bool is_pure,
                   Random& random) {
  const Signature& signature = model.signature();
  const Target& target = model.plan().target();
  absl::StatusOr<Graph> graph = ImportOnnx(file, target.weight_budget);
  if (!graph.ok() || signature.inputs.empty()) return;
  const auto any = [&](const std::vector<TensorSpec>& specs) {
    return specs[random.Int(0, std::ssize(specs) - 1)].name;
  };
  const absl::StatusOr<GradientPath> path =
      GradientPath::Find(signature, any(signature.inputs), any(signature.outputs));
  if (!path.ok()) return ExpectReason(path.status());
  const auto derived =
      Derive(model, {.gradient = *path}, *std::move(graph), {.rewrite = random.Int(0, 3) > 0},
             {.isa = target.isa, .weight_budget = target.weight_budget}, model.plan().weights());
  ExpectReason(derived.status());
  if (!derived.ok()) return;
  const auto draw = [&]() -> absl::StatusOr<Item> {
    RAGTIME_ASSIGN_OR_RETURN(Item item, RandomItem(model, random));
    item.push_back(Tensor::Of<int64_t>({0}, {}));
    item.push_back(Tensor::Of<double>({}, {1}));
    return item;
  };
  CheckRun(**derived, is_pure, draw);
}

void CheckSparseInputs(const std::filesystem::path& file, const Model& model, bool is_pure,
                       Random& random) {
  const Target& target = model.plan().target();
  const std::vector<int> inputs = InputsWorthKeepingSparse(model.plan(), model.signature());
  if (inputs.empty()) return;
  absl::StatusOr<Graph> graph = ImportOnnx(file, target.weight_budget);
  if (!graph.ok()) return;
  const auto derived =
      Derive(model, {.sparse_inputs = inputs}, *std::move(graph), {},
             {.isa = target.isa, .weight_budget = target.weight_budget}, model.plan().weights());
  ExpectReason(derived.status());
  if (!derived.ok()) return;
  const auto draw = [&]() -> absl::StatusOr<Item> {
    RAGTIME_ASSIGN_OR_RETURN(Item item, RandomItem(model, random));
    for (const int input : inputs) {
      const SparseRows rows = SparseTensor::Compress(item[input]);
      item[input] = rows.bounds;
      item.insert(item.end(), {rows.columns, rows.values});
    }
    return item;
  };
  CheckRun(**derived, is_pure, draw);
}

void CheckModel(std::string_view file) {
  onnx::ModelProto proto;
  const bool is_message = proto.ParseFromArray(file.data(), static_cast<int>(file.size()));
  Random random(static_cast<unsigned>(proto.model_version() + file.size()));
  const std::vector<kernels::Isa> isas = kernels::HostIsas();
  const auto budget = std::make_shared<MemoryBudget>(random.Int(0, 7) > 0 ? int64_t{1} << 30
                                                                          : random.Int(0, 1 << 19));
  auto model =
      Model::Load(ScratchFile(file),
                  {.rewrite = random.Int(0, 3) > 0,
                   .precision = random.Int(0, 3) > 0 ? DType::kFloat32
                                : random.Coin()      ? DType::kInt8
                                                     : DType::kBfloat16},
                  {.isa = isas[random.Int(0, std::ssize(isas) - 1)], .weight_budget = budget});
  ExpectReason(model.status());
  const bool is_damaged =
      MessageOf(model.status()).find("is not an ONNX model") != std::string_view::npos;
  if (!IsOutOfMemory(model.status()))
    Expect(is_message ? !is_damaged || !proto.has_graph() : !model.ok(),
           "a file parses if protobuf parses it");
  const bool is_pure =
      std::ranges::none_of(std::array{"Random", "Bernoulli", "Multinomial", "Dropout", "BitCast"},
                           [&](const char* op) { return file.find(op) != std::string_view::npos; });
  if (model.ok()) {
    CheckRun(**model, is_pure, [&] { return RandomItem(**model, random); });
    CheckGradient(ScratchFile(file), **model, is_pure, random);
    CheckSparseInputs(ScratchFile(file), **model, is_pure, random);
    model = Model::Load(ScratchFile(file), {.stream = true}, {.weight_budget = budget});
    ExpectReason(model.status());
    if (model.ok()) CheckChunks(**model, is_pure, random);
  }
  model = nullptr;
  Expect(budget->used() == 0, "a model gives back all that it was charged");
}

}  // namespace
}  // namespace ragtime::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ragtime::fuzz::CheckModel(ragtime::fuzz::Text(data, size));
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  ragtime::onnx::ModelProto model;
  return ragtime::fuzz::MutateEncoded(model, data, size, max_size, seed,
                                      ragtime::fuzz::Words("model"));
}
