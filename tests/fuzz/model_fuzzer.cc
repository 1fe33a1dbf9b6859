// Any bytes as an ONNX file: through loading, and one run of three items. The last of those must
// have the same bits alone. The model's version number seeds the settings and the inputs.

#include <sys/time.h>

#include <algorithm>
#include <csignal>

#include "base/status.h"
#include "engine/executor/run.h"
#include "engine/model/items.h"
#include "engine/model/padded_output.h"
#include "engine/tensor/nans.h"
#include "engine/tensor/padding.h"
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
          [&](int item, int input) -> const Tensor& { return items[item][input]; });
  while (!run.done() && !budget->abandoned()) run.Step(serial);
  if (budget->abandoned()) return absl::DeadlineExceededError("it takes too long");

  Results results(model.signature().outputs.size());
  for (int item = 0; item < layout.size(); ++item) {
    RAGTIME_RETURN_IF_ERROR(layout.status(item));
    for (int i = 0; i < std::ssize(results); ++i) {
      RAGTIME_ASSIGN_OR_RETURN(Tensor result, WithPlainNans(run.output(item, i), heap, nullptr));
      results[i].push_back(std::move(result));
    }
  }
  return results;
}

void CheckRun(const Model& model, bool is_pure, Random& random) {
  std::vector<Item> items;
  for (int i = 0; i < 3; ++i) {
    absl::StatusOr<Item> item = RandomItem(model, random);
    if (item.ok() && model.Rows(*item) < kMostBytes) items.push_back(*std::move(item));
  }
  if (items.empty()) return;
  const absl::StatusOr<Results> alone = Answer(model, {items.back()});
  const absl::StatusOr<Results> together = Answer(model, items);
  ExpectReason(alone.status());
  ExpectReason(together.status());
  if (!together.ok() || IsDeadlineExceeded(alone.status())) return;
  Expect(alone.ok() || !is_pure, "what runs in company runs alone");

  for (size_t i = 0; i < together->size(); ++i) {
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
  if (model.ok()) CheckRun(**model, is_pure, random);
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
