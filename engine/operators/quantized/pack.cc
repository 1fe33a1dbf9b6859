// Pack and Unpack. A group of codes is a number in their radix, and the groups' bits lie end to
// end.

#include <bit>

#include "engine/framework/define.h"
#include "engine/tensor/lines.h"

namespace ragtime::ops {
namespace {

class CodePacking : public Operator {
 public:
  explicit CodePacking(NodeReader& node) : axis_(node.Int("axis", -1)) {
    const int64_t bits = node.Int("bits", 0);
    radix_ = node.Int("radix", 0);
    group_ = node.Int("group_size", 0);
    if (bits >= 1 && bits <= 8 && radix_ == 0 && group_ == 0) {
      radix_ = 1 << bits;
      group_ = 1;
    } else if (bits != 0) {
      group_ = 0;
    }
    int64_t numbers = 1;
    bool fits = radix_ >= 2 && radix_ <= 256 && group_ >= 1;
    for (int64_t i = 0; fits && i < group_; ++i)
      fits = !__builtin_mul_overflow(numbers, radix_, &numbers);
    if (!fits) {
      node.Fail(Invalid(
          "it needs either bits from 1 to 8, or a radix from 2 to 256 and a group_size that make "
          "numbers of up to 63 bits"));
    }
    group_bits_ = static_cast<int64_t>(std::bit_width<uint64_t>(numbers - 1));
  }

 protected:
  Dim WordsFor(const Dim& codes, DType word) const {
    const int64_t word_bits = 8 * ElementBytes(word);
    return ((codes + (group_ - 1)) / group_ * group_bits_ + (word_bits - 1)) / word_bits;
  }

  // Returns the offset of the byte that has a bit of a line. Words are little-endian.
  static int64_t ByteOf(const Lines& words, DType word, int64_t line, int64_t bit) {
    const int64_t bytes = ElementBytes(word);
    return words.At(line, bit / 8 / bytes) * bytes + bit / 8 % bytes;
  }

  const int64_t axis_;
  int64_t radix_;
  int64_t group_;
  int64_t group_bits_;
};

class PackCodes : public CodePacking {
 public:
  explicit PackCodes(NodeReader& node)
      : CodePacking(node),
        word_(DTypeNumbered(node.Int("output_type", 2), {DType::kUint8, DType::kUint32})
                  .value_or(DType::kUndefined)) {
    if (word_ == DType::kUndefined) node.Fail(Invalid("output_type must be UINT8 or UINT32"));
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return word_; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    out[0].shape = in[0].shape;
    out[0].shape[axis] = WordsFor(in[0].shape[axis], word_);
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const Lines codes(x.shape(), AxisIn(x, axis_)),
        words(context.output().shape(), AxisIn(x, axis_));
    auto* const bytes = context.output().mutable_data<uint8_t>();
    std::fill_n(bytes, context.output().byte_size(), 0);
    Pacer pacer(context.parallel());
    for (int64_t line = 0; line < codes.count; ++line) {
      for (int64_t first = 0, bit = 0; first < codes.length; first += group_) {
        if (!pacer.Continue(8 * group_bits_)) return absl::OkStatus();
        uint64_t number = 0;
        for (int64_t i = std::min(first + group_, codes.length); i-- > first;)
          number = number * radix_ + x.data<uint8_t>()[codes.At(line, i)];
        for (int64_t i = 0; i < group_bits_; ++i, ++bit)
          bytes[ByteOf(words, word_, line, bit)] |= (number >> i & 1) << bit % 8;
      }
    }
    return absl::OkStatus();
  }

 private:
  const DType word_;
};

class UnpackCodes : public CodePacking {
 public:
  using CodePacking::CodePacking;

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kUint8; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    RAGTIME_RETURN_IF_ERROR(CheckScalar(in[1], "the count"));
    const Dim count = in[1].Elements().value_or(Dims{Dim::Unknown()})[0];
    out[0].shape = in[0].shape;
    out[0].shape[axis] = count;
    if (!count.is_number() ||
        (CheckShape({count.number()}).ok() &&
         !DefinitelyUnequal(WordsFor(count, in[0].dtype), in[0].shape[axis]))) {
      return absl::OkStatus();
    }
    return Invalid("{} codes do not take {} words", count.number(), in[0].shape[axis].ToString());
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const Lines words(x.shape(), AxisIn(x, axis_)),
        codes(context.output().shape(), AxisIn(x, axis_));
    Pacer pacer(context.parallel());
    for (int64_t line = 0; line < codes.count; ++line) {
      for (int64_t first = 0, bit = 0; first < codes.length; first += group_) {
        if (!pacer.Continue(8 * group_bits_)) return absl::OkStatus();
        uint64_t number = 0;
        for (int64_t i = 0; i < group_bits_; ++i, ++bit)
          number |=
              (uint64_t{x.data<uint8_t>()[ByteOf(words, x.dtype(), line, bit)]} >> bit % 8 & 1)
              << i;
        for (int64_t i = first; i < std::min(first + group_, codes.length); ++i, number /= radix_)
          context.output().mutable_data<uint8_t>()[codes.At(line, i)] = number % radix_;
      }
    }
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<Operator> MakePack(NodeReader& node) { return Make<PackCodes>(node); }
std::unique_ptr<Operator> MakeUnpack(NodeReader& node) { return Make<UnpackCodes>(node); }

}  // namespace ragtime::ops
