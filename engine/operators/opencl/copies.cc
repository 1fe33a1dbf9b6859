// The copies that placement puts between the host and the device.

#include "engine/operators/opencl/define.h"

namespace ragtime::ops::cl {
namespace {

class Copy : public DeviceOperator {
 public:
  explicit Copy(Parts parts) : DeviceOperator(parts, "copy") {}

  bool AliasesFor(Ints /*shape*/) const final { return false; }

 protected:
  // The inputs, each as `describe` has it. Those that lie back to back make one piece.
  template <typename Describe>
  static auto Pieces(absl::Span<OpContext> items, const Describe& describe) {
    std::vector<std::invoke_result_t<Describe, Tensor>> pieces;
    for (size_t i = 0; i < items.size(); ++i) {
      const Tensor& x = items[i].input(0);
      if (i > 0 && x.Follows(items[i - 1].input(0))) {
        pieces.back().count += x.size();
      } else {
        pieces.push_back(describe(x));
      }
    }
    return pieces;
  }
};

}  // namespace

class Upload : public Copy {
  using Copy::Copy;

  absl::Status Launch(absl::Span<OpContext> items) const override {
    return opencl::Upload(memory_.device(), memory_.storage(), Pieces(items, &FloatsOf),
                          OutputMemory(items));
  }
};

// The only step that waits for the device.
class Download : public Copy {
  using Copy::Copy;

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kFloat32; }
  Allocator* memory() const override { return nullptr; }

  absl::Status Launch(absl::Span<OpContext> items) const override {
    const auto range = [](const Tensor& x) { return opencl::Range{PlaceOf(x), x.size()}; };
    return opencl::Download(memory_.device(), memory_.storage(), InputMemory(items, 0),
                            Pieces(items, range),
                            items.empty() ? nullptr : items[0].output().mutable_data<float>());
  }
};

template Factory Make<Upload>;
template Factory Make<Download>;

}  // namespace ragtime::ops::cl
