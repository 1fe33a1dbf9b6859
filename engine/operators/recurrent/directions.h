// The attributes that LSTM, GRU, RNN and their gradient share, and the layout that they give the
// tensors.

#ifndef RAGTIME_ENGINE_OPERATORS_RECURRENT_DIRECTIONS_H_
#define RAGTIME_ENGINE_OPERATORS_RECURRENT_DIRECTIONS_H_

#include <vector>

#include "engine/operators/recurrent/cell.h"
#include "engine/tensor/shape.h"

namespace ragtime::ops {

// With this attribute, X holds its products with W and the input biases already, with the
// directions side by side. W then has no features.
inline constexpr const char* kProjectedInput = "ragtime.projected";

struct Directions {
  // Where one sequence lies in one direction, counted in rows of the last axis.
  struct Place {
    int64_t in_x;  // Its first step. X has the axes [steps, batch], or the other way round.
    int64_t x_stride;
    int64_t in_y;
    int64_t y_stride;
    int64_t in_states;
  };

  Directions(NodeReader& node, CellOptions::Kind kind, bool peepholes);

  int count() const { return static_cast<int>(reversed.size()); }
  int time_axis() const { return batch_first ? 1 : 0; }
  // `y` is the shape of Y. In reverse, the first step is the last of the sequence's `length`, and
  // the strides are negative.
  Place Locate(Ints y, int64_t index, int64_t length, int direction) const;
  int64_t StepsIn(Ints y) const { return y[time_axis()]; }
  int64_t BatchIn(Ints y) const { return y[batch_first ? 0 : 2]; }

  bool batch_first;
  std::vector<bool> reversed;      // There is one for each direction.
  std::vector<CellOptions> cells;  // There is one for each direction.
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_RECURRENT_DIRECTIONS_H_
