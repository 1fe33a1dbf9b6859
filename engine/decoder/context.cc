#include "engine/decoder/context.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/panels/paged_attention.h"

namespace ragtime {
namespace {

using kernels::kPageTokens;

absl::Status AddPages(int64_t tokens, int64_t page_floats, std::vector<Page>& pages,
                      std::vector<float*>& pointers) {
  while (page_floats > 0 && std::ssize(pages) * kPageTokens < tokens) {
    RAGTIME_ASSIGN_OR_RETURN(Page page, Buffer::Allocate(4 * page_floats));
    pointers.push_back(reinterpret_cast<float*>(page->data()));
    pages.push_back(std::move(page));
  }
  return absl::OkStatus();
}

// A plan's outputs lie in its thread's arena, which they must not hold on to.
absl::StatusOr<std::vector<Tensor>> CopiesOf(absl::Span<const Tensor> tensors) {
  std::vector<Tensor> copies;
  for (const Tensor& tensor : tensors) {
    RAGTIME_ASSIGN_OR_RETURN(const auto buffer, Buffer::Allocate(tensor.byte_size()));
    std::copy_n(tensor.data(), tensor.byte_size(), buffer->data());
    copies.emplace_back(tensor.dtype(), tensor.shape(), buffer);
  }
  return copies;
}

}  // namespace

absl::Status Context::TakeEncoderStates(const Tensor& states) {
  source_length = states.rank() == 3 ? states.shape()[1] : 0;
  if (states.dtype() != DType::kFloat32 || source_length == 0 ||
      states.shape() != Shape{1, source_length, decoder_.encoder_width}) {
    return Invalid("the encoder gives {}, but the decoder takes FP32 [1, at least 1, {}]",
                   ValueInfo::Of(states).ToString(), decoder_.encoder_width);
  }
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<Tensor> copies, CopiesOf({states}));
  encoder_states_ = copies[0];
  return AddPages(source_length, decoder_.source_page_floats, own_source_pages_, source_pages);
}

absl::Status Context::TakeCrossOutputs(absl::Span<const Tensor> outputs) {
  if (!decoder_.reads_encoder_states) encoder_states_ = {};
  if (decoder_.has_pages()) return absl::OkStatus();
  RAGTIME_ASSIGN_OR_RETURN(cross_pasts_, CopiesOf(outputs));
  return absl::OkStatus();
}

absl::StatusOr<Item> Context::StepItem(absl::Span<const int32_t> tokens, int64_t wanted) {
  RAGTIME_RETURN_IF_ERROR(
      AddPages(past + std::ssize(tokens), decoder_.page_floats, own_pages_, pages));
  const std::vector<int64_t> ids(tokens.begin(), tokens.end());
  Item item = {Tensor::Of<int64_t>({1, std::ssize(ids)}, ids)};
  for (const int64_t size : {past, wanted, source_length})
    item.push_back(Tensor::Of<int64_t>({1}, {size}));
  item.insert(item.end(), pasts_.begin(), pasts_.end());
  item.insert(item.end(), cross_pasts_.begin(), cross_pasts_.end());
  if (decoder_.reads_encoder_states) item.push_back(encoder_states_);
  return item;
}

absl::Status Context::TakeStepOutputs(int64_t tokens, absl::Span<const Tensor> outputs) {
  RAGTIME_ASSIGN_OR_RETURN(pasts_, CopiesOf(outputs.subspan(1)));
  past += tokens;
  return absl::OkStatus();
}

absl::Span<const Page> Context::full_pages() const {
  return absl::MakeConstSpan(own_pages_).subspan(0, past / kPageTokens);
}

void Context::UsePages(std::vector<Page> full) {
  own_pages_ = std::move(full);
  past = std::ssize(own_pages_) * kPageTokens;
  pages.clear();
  for (const Page& page : own_pages_) pages.push_back(reinterpret_cast<float*>(page->data()));
}

void Context::Clear() {
  UsePages({});
  own_source_pages_.clear();
  source_pages.clear();
  encoder_states_ = {};
  pasts_ = decoder_.empty_pasts;
  cross_pasts_.clear();
}

}  // namespace ragtime
