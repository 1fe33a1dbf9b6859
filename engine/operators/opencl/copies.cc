// The copies that placement puts between the host and the device, and between buffers and images.

#include "engine/operators/opencl/define.h"

namespace ragtime::ops::cl {
namespace {

class Copy : public DeviceOperator {
 public:
  explicit Copy(Parts& parts) : DeviceOperator(parts, "copy") {}

  bool AliasesFor(Ints /*input*/, Ints /*output*/) const final { return false; }

 protected:
  static opencl::Range RangeOf(const Tensor& x) { return {OffsetOf(x), x.size()}; }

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

// With the attribute "floats", its output is in FP32 whatever the precision.
class Upload : public Copy {
 public:
  explicit Upload(Parts& parts)
      : Copy(parts), stored_as_(parts.node.Flag("floats") ? DType::kFloat32 : dtype()) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return stored_as_; }

  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const override {
    return opencl::Upload(stream, StorageOf(stored_as_), Pieces(items, &FloatsOf),
                          OutputMemory(items));
  }

 private:
  const DType stored_as_;
};

// The only step that waits for the device.
class Download : public Copy {
  using Copy::Copy;

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kFloat32; }
  bool WritesToHost() const override { return true; }

  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const override {
    if (items.empty())  // This compiles the kernel with which the executor pools a result.
      RAGTIME_RETURN_IF_ERROR(opencl::DownloadSummaries(stream, storage(), nullptr, {}, nullptr));
    return opencl::Download(stream, storage(), InputMemory(items, 0), Pieces(items, &RangeOf),
                            items.empty() ? nullptr : items[0].output().mutable_data<float>());
  }
};

// ragtime.ToImage and ragtime.ToBuffer.
class Reformat : public Copy {
 public:
  explicit Reformat(Parts& parts) : Copy(parts), to_image_(parts.node.op() == "ragtime.ToImage") {}

  bool WritesImage() const override { return to_image_; }

  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const override {
    return opencl::Reformat(stream, storage(), InputMemory(items, 0), Pieces(items, &RangeOf),
                            OutputMemory(items));
  }

 private:
  const bool to_image_;
};

std::unique_ptr<Operator> MakeUpload(Parts& parts) { return std::make_unique<Upload>(parts); }
std::unique_ptr<Operator> MakeDownload(Parts& parts) { return std::make_unique<Download>(parts); }
std::unique_ptr<Operator> MakeReformat(Parts& parts) { return std::make_unique<Reformat>(parts); }

}  // namespace ragtime::ops::cl
