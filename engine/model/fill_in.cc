#include "engine/model/fill_in.h"

#include <algorithm>

#include "base/status.h"
#include "engine/model/item_masks.h"
#include "engine/tensor/lines.h"
#include "engine/tensor/padding.h"
#include "engine/tensor/strides.h"

namespace ragtime {
namespace {

constexpr std::string_view kMask = "attention_mask";
constexpr std::string_view kTypes = "token_type_ids";

// Whether a cache ends in a step of zeros, as a shorter sequence's does in a padded reply. No key
// that a model computes is all zeros, unless it is very narrow.
bool EndsInPadding(const Tensor& cache, int axis) {
  constexpr int64_t kLeastWidth = 8;
  const Lines lines(cache.shape(), axis);
  if (lines.length < 2 || lines.count < kLeastWidth) return false;
  const int64_t bytes = ElementBytes(cache.dtype());
  const auto is_zero = [&](int64_t step) {
    for (int64_t line = 0; line < lines.count; ++line) {
      const std::byte* element = cache.data() + lines.At(line, step) * bytes;
      if (std::count(element, element + bytes, std::byte{0}) != bytes) return false;
    }
    return true;
  };
  return is_zero(lines.length - 1) && !is_zero(0);
}

class Filler {
 public:
  Filler(const Signature& signature, Item& item)
      : signature_(signature), given_(item), item_(item) {}

  absl::Status FillMask(int input) {
    const auto mask = std::ranges::find(signature_.masks, input, &Mask::input);
    const bool is_known =
        mask != signature_.masks.end() && mask->kind != Mask::kLength && !mask->axes.inputs.empty();
    std::optional<int> template_input = is_known ? PartnerOf(*mask) : std::nullopt;
    std::optional<Shape> shape = template_input ? ShapeOf(*mask, *template_input) : std::nullopt;
    if (!shape) template_input = InputLike(input);
    if (!template_input) return Invalid("it is missing");
    if (const Tensor* ids = IdsIn(*template_input);
        ids != nullptr && signature_.inputs[input].is_read) {
      RAGTIME_RETURN_IF_ERROR(CheckTokenizerFiles());
      const std::vector<bool> real = signature_.tokens.RealIds(*ids);
      if (const auto padding = std::find(real.begin(), real.end(), false); padding != real.end()) {
        return Invalid(
            "it is missing, and {:?} is padded with the id {}. Send the tokenizer's mask too, or "
            "the ids without their padding",
            signature_.inputs[*template_input].name, ids->IntAt(padding - real.begin()));
      }
    }
    if (shape && mask->axes.span) RAGTIME_RETURN_IF_ERROR(CheckCaches(*mask->axes.span));
    const bool zero_is_real = is_known && mask->kind != Mask::kNonzeroIsReal;
    return Fill(input, shape.value_or(given_[*template_input].shape()), zero_is_real ? 0 : 1);
  }

  absl::Status FillTypes(int input) {
    const std::optional<int> template_input = InputLike(input);
    if (!template_input) return Invalid("it is missing");
    RAGTIME_RETURN_IF_ERROR(Fill(input, given_[*template_input].shape(), 0));
    const Tensor* ids = IdsIn(*template_input);
    if (ids == nullptr || !signature_.inputs[input].is_read) return absl::OkStatus();
    RAGTIME_RETURN_IF_ERROR(CheckTokenizerFiles());
    const std::optional<int64_t> separator = signature_.tokens.FindPair(RealIdsOf(*template_input));
    if (!separator) return absl::OkStatus();
    return Invalid(
        "it is missing, and {:?} holds a pair of texts, since the separator {} stands inside it. "
        "Send the tokenizer's types too",
        signature_.inputs[*template_input].name, *separator);
  }

 private:
  // Returns a given input that the model's file declares with the same shape as the missing one.
  std::optional<int> InputLike(int input) const {
    const std::vector<TensorSpec>& specs = signature_.inputs;
    std::optional<int> found;
    for (int i = 0; i < std::ssize(specs); ++i) {
      if (!given_[i].present() || specs[i].shape != specs[input].shape) continue;
      if (!found || specs[i].name == "input_ids") found = i;
    }
    return found;
  }

  // Returns the given input that the mask belongs to.
  std::optional<int> PartnerOf(const Mask& mask) const {
    std::optional<int> found;
    for (const InputAxis at : mask.axes.inputs) {
      if (!given_[at.input].present()) continue;
      if (!found || signature_.inputs[at.input].name == "input_ids") found = at.input;
    }
    const std::optional<SizeSum>& span = mask.axes.span;
    if (!found && span && !span->parts.empty() && IsGiven(span->parts[0]))
      found = span->parts[0].input;
    return found;
  }

  // Returns the mask's shape, which covers the partner's sequence and any cache before it. Returns
  // nullopt if the mask has a second dynamic axis, since a mask of queries by keys may be causal.
  std::optional<Shape> ShapeOf(const Mask& mask, int partner) const {
    const TensorSpec& spec = signature_.inputs[mask.input];
    const SequenceAxes& axes = mask.axes;
    Shape shape = spec.shape;
    if (spec.batch_axis) shape[*spec.batch_axis] = 1;
    int64_t& size = shape[axes.inputs[0].axis];
    if (axes.span) {
      if (!std::ranges::all_of(axes.span->parts, [&](InputAxis at) { return IsGiven(at); }))
        return std::nullopt;
      if (size == TensorSpec::kDynamic) size = SizeOf(*axes.span, given_);
    } else if (size == TensorSpec::kDynamic) {
      const InputAxis at = *std::ranges::find(axes.inputs, partner, &InputAxis::input);
      size = given_[partner].shape()[at.axis];
    }
    if (std::ranges::count(shape, TensorSpec::kDynamic) > 0) return std::nullopt;
    return shape;
  }

  // Returns null unless the input is one list of token ids.
  const Tensor* IdsIn(int input) const {
    const Tensor& tensor = given_[input];
    const bool is_list = std::ranges::count(tensor.shape(), tensor.size()) > 0;
    return kIndices.Has(tensor.dtype()) && is_list && !CanFillIn(signature_.inputs[input])
               ? &tensor
               : nullptr;
  }

  // Returns the input's token ids, without those that a mask hides.
  std::vector<int64_t> RealIdsOf(int input) const {
    std::vector<bool> real;
    for (const Mask& mask : signature_.masks) {
      const bool is_its_mask = std::ranges::count(mask.axes.inputs, input, &InputAxis::input) > 0;
      if (is_its_mask && real.empty()) real = ReadMask(signature_, mask, item_);
    }
    const Tensor& tensor = given_[input];
    const int64_t count = tensor.size();
    const int64_t past = std::ssize(real) - count;
    std::vector<int64_t> ids;
    for (int64_t i = 0; i < count; ++i) {
      if (past < 0 || real[past + i]) ids.push_back(tensor.IntAt(i));
    }
    return ids;
  }

  bool IsGiven(InputAxis at) const { return given_[at.input].present(); }

  absl::Status CheckCaches(const SizeSum& span) const {
    for (const InputAxis at : span.parts) {
      if (!signature_.inputs[at.input].is_past || !EndsInPadding(given_[at.input], at.axis))
        continue;
      return Invalid(
          "it is missing, and {:?} ends in zeros, like a cache that a reply has padded. Send the "
          "mask too, or the cache without its padding",
          signature_.inputs[at.input].name);
    }
    return absl::OkStatus();
  }

  absl::Status CheckTokenizerFiles() const {
    if (signature_.tokens.read_error.ok()) return absl::OkStatus();
    return Invalid(
        "it is missing, and the model's special tokens, which tell whether it can be filled in, "
        "cannot be read: {}",
        MessageOf(signature_.tokens.read_error));
  }

  absl::Status Fill(int input, const Shape& shape, double value) {
    const DType dtype = signature_.inputs[input].dtype;
    Arena heap;
    RAGTIME_ASSIGN_OR_RETURN(const Tensor scalar, PaddingScalar(dtype, value));
    RAGTIME_ASSIGN_OR_RETURN(item_[input], Tensor::Allocate(dtype, shape, heap));
    CopyBroadcast(scalar, item_[input]);
    return absl::OkStatus();
  }

  const Signature& signature_;
  const Item given_;
  Item& item_;
};

}  // namespace

bool CanFillIn(const TensorSpec& input) {
  if (input.default_value.present()) return true;
  return !input.must_be_sent && (input.name == kMask || input.name == kTypes);
}

absl::Status FillIn(const Signature& signature, Item& item, std::string_view name) {
  for (size_t i = 0; i < item.size(); ++i) {
    if (!item[i].present()) item[i] = signature.inputs[i].default_value;
  }
  Filler filler(signature, item);
  for (const std::string_view missing : {kMask, kTypes}) {  // The types' check reads the mask.
    const auto spec = std::ranges::find(signature.inputs, missing, &TensorSpec::name);
    const auto input = static_cast<int>(spec - signature.inputs.begin());
    if (spec == signature.inputs.end() || item[input].present()) continue;
    const absl::Status status = missing == kMask ? filler.FillMask(input) : filler.FillTypes(input);
    if (!status.ok()) return Within(fmt::format("input {:?}, {}", missing, name), status);
  }
  return absl::OkStatus();
}

}  // namespace ragtime
