#include "engine/operators/quantized/int8_depthwise.h"

#include <algorithm>

#include "engine/framework/fused.h"

namespace ragtime::ops {

int64_t Int8Depthwise::PackedSize(const Filters& filters) const {
  return OutputStage::PackedSize(filters) + LayoutOf(filters).size();
}

void Int8Depthwise::Pack(const Filters& filters, ValueInfos in, Tensor& packed) const {
  uint32_t* weights = OutputStage::Pack(filters, Int8Gemm::OutputParameters(in), packed);
  const kernels::DepthwiseWeights layout = LayoutOf(filters);
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    layout.Pack(in[kWeights].tensor->data<uint8_t>() + channel * filters.taps(), channel,
                Int8Gemm::WeightZeroPoint(in, channel), weights);
  }
}

kernels::Int8Depthwise Int8Depthwise::Of(const Filters& filters, const kernels::Windows& windows,
                                         const uint8_t* image,
                                         kernels::ZeroPoint zero_point) const {
  return {LayoutOf(filters), OutputStage::Weights(filters), windows, image, zero_point};
}

void Int8Depthwise::Run(const kernels::Int8Depthwise& image, float input_scale, int64_t begin,
                        int64_t end, const OutputStage& output, int64_t row,
                        uint32_t* scratch) const {
  const bool tile_stores = has_int8_output_ && image.layout.channels == image.layout.stride();
  const int64_t band = image.BandLines();
  for (int64_t line = begin; line < end; line += band) {
    const int64_t last = std::min(line + band, end),
                  first_row = row + line * image.windows.x.output;
    if (tile_stores) {
      image.Run(line, last, scratch, output.Int8TileEpilogue(first_row, /*column=*/0));
    } else {
      output.Store(image.Run(line, last, scratch), input_scale, first_row, /*column=*/0);
    }
  }
}

kernels::DepthwiseWeights Int8Depthwise::LayoutOf(const Filters& filters) const {
  const int64_t width = filters.kernel.back();
  return {&tile_, filters.columns(), filters.taps() / width, width};
}

}  // namespace ragtime::ops
