#include "engine/operators/quantized/output_stage.h"

#include <bit>

#include "kernels/tiling.h"

namespace ragtime::ops {
namespace {

double ValueOfChannel(const Tensor* values, int64_t channel, double fallback) {
  return values != nullptr ? values->DoubleAt(channel % values->size()) : fallback;
}

bool HaveSameBits(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

}  // namespace

// There is a row of offsets, a row of scales and a row of biases.
int64_t OutputStage::PackedSize(const Filters& filters) {
  return kernels::RoundUp(3 * filters.columns(), kernels::kCacheLineFloats);
}

uint32_t* OutputStage::Pack(const Filters& filters, const Parameters& parameters, Tensor& packed) {
  const int64_t columns = filters.columns();
  auto* offsets = packed.mutable_data<int32_t>();
  float* scales = Scales(filters, packed);
  float* biases = scales + columns;
  for (int64_t column = 0; column < columns; ++column) {
    offsets[column] = static_cast<int32_t>(ValueOfChannel(parameters.offsets, column, 0));
    scales[column] = static_cast<float>(ValueOfChannel(parameters.scales, column, 1));
    biases[column] = static_cast<float>(ValueOfChannel(parameters.bias, column, 0));
  }
  return packed.mutable_data<uint32_t>() + PackedSize(filters);
}

const uint32_t* OutputStage::Weights(const Filters& filters) {
  return filters.packed->data<uint32_t>() + PackedSize(filters);
}

float* OutputStage::Scales(const Filters& filters, Tensor& packed) {
  return packed.mutable_data<float>() + filters.columns();
}

kernels::Epilogue OutputStage::EpilogueFrom(int64_t column) const {
  const float* scales = filters_.packed->data<float>() + filters_.columns() + column;
  return {.isa = isa_,
          .kind = kind_,
          .offsets = filters_.packed->data<int32_t>() + column,
          .scales = scales,
          .biases = scales + filters_.columns()};
}

const float* OutputStage::ResidualAt(int64_t row, int64_t column) const {
  if (pixels_.residual == nullptr) return nullptr;
  return pixels_.residual + row * filters_.columns() + column;
}

template <typename T>
kernels::Matrix<T> OutputStage::OutputAt(int64_t row, int64_t column, int64_t rows,
                                         int64_t columns) const {
  const int64_t stride = filters_.columns();
  return {static_cast<T*>(pixels_.output) + row * stride + column, rows, columns, stride};
}

void OutputStage::MultiplyAndStore(const kernels::PackedGemm& gemm, const Block& block,
                                   const kernels::EncodedRows& rows,
                                   int64_t column_in_group) const {
  const int64_t column = block.group * filters_.filters + column_in_group;
  const int64_t width = gemm.Width(column_in_group);
  if (width % gemm.tile->column_step != 0 || pixels_.dtype == DType::kInt32) {
    StoreBlock(gemm.Multiply(rows, block.weights, column_in_group, block.sums), block, column);
    return;
  }
  if (pixels_.dtype != DType::kFloat32) {
    gemm.Multiply(rows, block.weights, column_in_group, Int8TileEpilogue(block.first, column));
    return;
  }
  const kernels::Matrix<float> output = OutputAt<float>(block.first, column, block.rows, width);
  const kernels::Activation& activation = pixels_.activation;
  const kernels::TileEpilogue epilogue = EpilogueFrom(column).ForTile(
      output, block.row_scales, ResidualAt(block.first, column), activation);
  gemm.Multiply(rows, block.weights, column_in_group, epilogue);
  if (!activation.only_bounds()) kernels::Activate(isa_, activation.From(column), output);
}

void OutputStage::StoreBlock(kernels::Matrix<const int32_t> sums, const Block& block,
                             int64_t column) const {
  int64_t begin = 0;
  while (begin < block.rows) {
    const float scale = block.row_scales[begin];
    int64_t end = begin + 1;
    while (end < block.rows && HaveSameBits(block.row_scales[end], scale)) ++end;
    Store({&sums(begin, 0), end - begin, sums.columns, sums.row_stride}, scale, block.first + begin,
          column);
    begin = end;
  }
}

void OutputStage::Store(kernels::Matrix<const int32_t> sums, float row_scale, int64_t row,
                        int64_t column) const {
  const kernels::Epilogue epilogue = EpilogueFrom(column);
  if (pixels_.dtype == DType::kFloat32) {
    epilogue.ToFloats(sums, row_scale, ResidualAt(row, column), pixels_.activation.From(column),
                      OutputAt<float>(row, column, sums.rows, sums.columns));
  } else if (pixels_.dtype == DType::kInt32) {
    epilogue.ToInt32(sums, OutputAt<int32_t>(row, column, sums.rows, sums.columns));
  } else {
    epilogue.ToInt8(sums, pixels_.activation.Bounds(), zero_point_,
                    OutputAt<uint8_t>(row, column, sums.rows, sums.columns));
  }
}

kernels::TileEpilogue OutputStage::Int8TileEpilogue(int64_t row, int64_t column) const {
  const kernels::Matrix<uint8_t> first =
      OutputAt<uint8_t>(row, column, 1, filters_.columns() - column);
  return EpilogueFrom(column).ForTile(first, pixels_.activation.Bounds(), zero_point_);
}

}  // namespace ragtime::ops
