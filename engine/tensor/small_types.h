// The integers of 2 and 4 bits, and the floats of 4 to 8 bits. In a tensor, each takes a byte: an
// integer as an INT8 or a UINT8 would, and a float in the low bits.

#ifndef RAGTIME_ENGINE_TENSOR_SMALL_TYPES_H_
#define RAGTIME_ENGINE_TENSOR_SMALL_TYPES_H_

#include <cstdint>

#include "engine/tensor/dtype.h"

namespace ragtime {

// Returns the bits that an element takes in a file.
int BitsOf(DType dtype);

// Returns the byte for an element that has these bits in a file.
uint8_t SmallFromBits(DType dtype, unsigned bits);

double SmallValue(DType dtype, uint8_t byte);

// Cast's attributes.
struct SmallRounding {
  enum Mode { kUp, kDown, kNearest };

  bool saturates = true;  // Floats of fewer than 8 bits always do.
  Mode mode = kUp;        // It is only for FP8E8M0. Other floats round to the nearest.
};

// Converts as Cast does. An integer keeps its low bits.
uint8_t SmallByte(DType dtype, double value, SmallRounding rounding = {});

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_SMALL_TYPES_H_
