#include "engine/lowering/table.h"

#include <map>

namespace ragtime {
namespace {

using LoweringsByName = std::map<std::string_view, Lowering>;

LoweringsByName MergeTables() {
  LoweringsByName by_name;
  for (const Lowerings table :
       {kAttentionLowerings, kBinaryLowerings,      kBlockWeightLowerings, kContainerLowerings,
        kDecoderLowerings,   kEinsumLowerings,      kFeatureLowerings,     kFusedProductLowerings,
        kGatedLowerings,     kImageLowerings,       kIndexingLowerings,    kLinearModelLowerings,
        kNgramLowerings,     kQuantizedLowerings,   kRandomLowerings,      kScanLowerings,
        kSignalLowerings,    kSpecialCaseLowerings, kStatisticLowerings,   kTransformerLowerings,
        kTreeLowerings}) {
    for (const Lowering& lowering : table) by_name.emplace(lowering.op, lowering);
  }
  return by_name;
}

const LoweringsByName& AllLowerings() {
  static const auto* const all = new LoweringsByName(MergeTables());
  return *all;
}

}  // namespace

const Lowering* FindLowering(std::string_view op) {
  const auto found = AllLowerings().find(op);
  return found != AllLowerings().end() ? &found->second : nullptr;
}

std::vector<std::string_view> LoweredOperators() {
  std::vector<std::string_view> ops;
  for (const auto& [op, lowering] : AllLowerings()) {
    if (lowering.applies == nullptr && !op.starts_with("ragtime.")) ops.push_back(op);
  }
  return ops;
}

}  // namespace ragtime
