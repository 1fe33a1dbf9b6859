#include "engine/operators/conv/filters.h"

#include <algorithm>

#include "base/status.h"
#include "engine/framework/fused.h"

namespace ragtime::ops {
namespace {

void ClearAndPack(FilterPacker::Pack pack, Tensor& packed) {
  std::fill_n(packed.mutable_data(), packed.byte_size(), std::byte{0});
  pack(packed);
}

}  // namespace

bool FilterPacker::AreConstant(ValueInfos in) const {
  return std::ranges::all_of(inputs_,
                             [&](int i) { return !in[i].present() || in[i].is_constant(); });
}

bool FilterPacker::CanPackAtLoad(ValueInfos in) const {
  // Infer has checked the weights, unless a rank is unknown. It did so before any residual was
  // fused.
  for (int i = 0; i < std::ssize(in); ++i) {
    if (i != kResidual && !in[i].has_rank) return false;
  }
  return AreConstant(in);
}

absl::StatusOr<std::vector<int>> FilterPacker::PackAtLoad(ValueInfos in, const Filters& filters,
                                                          int64_t words, Pack pack,
                                                          WeightStore& store) {
  weight_shape_ = in[kWeights].shape;
  const auto fill = [&](Tensor& packed) { ClearAndPack(pack, packed); };
  RAGTIME_ASSIGN_OR_RETURN(packed_,
                           store.Prepare(KeyOf(in, filters), DType::kUint32, {words}, fill));
  return inputs_;
}

absl::StatusOr<std::vector<int>> FilterPacker::PackInBlocks(
    ValueInfos in, const Filters& filters, int64_t words,
    absl::FunctionRef<absl::Status(Tensor&)> pack, WeightStore& store) {
  weight_shape_ = in[kWeights].shape;
  const auto fill = [&](Tensor& packed) {
    std::fill_n(packed.mutable_data(), packed.byte_size(), std::byte{0});
    return pack(packed);
  };
  RAGTIME_ASSIGN_OR_RETURN(
      packed_, store.PrepareInBlocks(KeyOf(in, filters), DType::kUint32, {words}, fill));
  return inputs_;
}

absl::StatusOr<Tensor> FilterPacker::PackForOneCall(int64_t words, Pack pack,
                                                    Workspace& workspace) {
  RAGTIME_ASSIGN_OR_RETURN(Tensor packed, workspace.Allocate(DType::kUint32, {words}));
  ClearAndPack(pack, packed);
  return packed;
}

const Dims& FilterPacker::WeightShape(ValueInfos in) const {
  return in[kWeights].present() ? in[kWeights].shape : weight_shape_;
}

WeightStore::Key FilterPacker::KeyOf(ValueInfos in, const Filters& filters) const {
  WeightStore::Key key = {
      {}, fmt::format("{} in {} groups, {}", format_, filters.groups, filters.in_columns)};
  for (const int i : inputs_) key.first.push_back(in[i].tensor);
  return key;
}

}  // namespace ragtime::ops
