// The bitwise operators, which depend only on the size of an element, and BitCast.

#include <algorithm>
#include <functional>

#include "engine/framework/define.h"
#include "engine/operators/elementwise/elementwise.h"

namespace ragtime::ops {
namespace {

class OnBits : public Elementwise {
 protected:
  template <typename Function>
  static absl::Status Combine(OpContext& context, const Function& function) {
    const int64_t bytes = ElementBytes(context.output().dtype());
    const DType same_size = bytes == 1   ? DType::kUint8
                            : bytes == 2 ? DType::kUint16
                            : bytes == 4 ? DType::kUint32
                                         : DType::kUint64;
    Dispatch<kUnsigned>(same_size, [&]<typename T>(T) {
      Zip<T, T>(context, context.input(0), context.input(context.input_count() - 1),
                [&](T a, T b) { return static_cast<T>(function(a, b)); });
    });
    return absl::OkStatus();
  }
};

template <typename Function>
class Bitwise : public OnBits {
  absl::Status Compute(OpContext& context) const override { return Combine(context, Function()); }
};

}  // namespace

class BitwiseAnd : public Bitwise<std::bit_and<>> {};
class BitwiseOr : public Bitwise<std::bit_or<>> {};
class BitwiseXor : public Bitwise<std::bit_xor<>> {};

class BitwiseNot : public OnBits {
  absl::Status Compute(OpContext& context) const override {
    return Combine(context, [](uint64_t x, uint64_t /*same*/) { return ~x; });
  }
};

class BitShift : public OnBits {
 public:
  explicit BitShift(NodeReader& node) : left_(node.Choice<bool>("direction", {"RIGHT", "LEFT"})) {}

  absl::Status Compute(OpContext& context) const override {
    if (const DType dtype = context.output().dtype(); kSigned.Has(dtype) && !left_) {
      // The sign fills the bits that become free, and a negative count shifts all of them out.
      return Combine(context, [unused = 64 - 8 * ElementBytes(dtype)](uint64_t x, uint64_t by) {
        return static_cast<int64_t>(x << unused) >> unused >> std::min<uint64_t>(by, 63);
      });
    }
    return Combine(context, [this](uint64_t x, uint64_t by) {
      return by >= 64 ? 0 : left_ ? x << by : x >> by;
    });
  }

 private:
  const bool left_;
};

class BitCast : public Elementwise {
 public:
  explicit BitCast(NodeReader& node)
      : to_(DTypeNumbered(node.Require<int64_t>("to")).value_or(DType::kUndefined)) {
    const DType from = node.input(0).info.dtype;
    if (to_ == DType::kUndefined || ElementBytes(to_) != ElementBytes(from)) {
      node.Fail(Unsupported("it must make a number of the size of {}", DTypeName(from)));
    }
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return to_; }

  absl::Status Compute(OpContext& context) const override {
    if (to_ == DType::kBool) {
      Map<uint8_t>(context, [](uint8_t byte) { return byte != 0; });
    } else {
      std::copy_n(context.input(0).data(), context.input(0).byte_size(),
                  context.output().mutable_data());
    }
    return absl::OkStatus();
  }

 private:
  const DType to_;
};

std::unique_ptr<Operator> MakeBitwiseAnd(NodeReader& node) { return Make<BitwiseAnd>(node); }
std::unique_ptr<Operator> MakeBitwiseOr(NodeReader& node) { return Make<BitwiseOr>(node); }
std::unique_ptr<Operator> MakeBitwiseXor(NodeReader& node) { return Make<BitwiseXor>(node); }
std::unique_ptr<Operator> MakeBitwiseNot(NodeReader& node) { return Make<BitwiseNot>(node); }
std::unique_ptr<Operator> MakeBitShift(NodeReader& node) { return Make<BitShift>(node); }
std::unique_ptr<Operator> MakeBitCast(NodeReader& node) { return Make<BitCast>(node); }

}  // namespace ragtime::ops
