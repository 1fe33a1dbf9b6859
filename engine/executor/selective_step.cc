#include "engine/executor/selective_step.h"

#include <algorithm>
#include <deque>

#include "base/status.h"
#include "engine/tensor/strides.h"

namespace ragtime {
namespace {

using Selected = RowSelection::Selected;

absl::Status Unforeseen(const Tensor& tensor) {
  return absl::InternalError(
      fmt::format("a value has shape {}, against its shape rule", ToString(tensor.shape())));
}

void CopyRow(const Tensor& from, Row row, Tensor& to) {
  const Strides strides = DenseStrides(from.shape());
  const int64_t bytes = ElementBytes(from.dtype());
  CopyStrided(to.shape(), bytes, from.data() + row.index * strides[row.axis] * bytes, strides,
              to.mutable_data(), DenseStrides(to.shape()));
}

class SelectiveStep {
 public:
  SelectiveStep(const Plan::Step& step, absl::Span<const RowSelection> selections,
                BatchLayout& layout)
      : step_(step), selections_(selections), layout_(layout) {}

  // Where the step computes one row from an input that is held whole, this copies the input's row.
  void TakeRows(size_t input, Operand& operand, Arena& arena) {
    std::vector<std::optional<Row>> rows(layout_.size());
    std::optional<DType> dtype;
    for (const int item : layout_.LiveItems()) {
      const Selected* output = selections_[item].Find(step_.outputs[0]);
      if (output == nullptr || !output->input_axes[input]) continue;
      if (selections_[item].Find(step_.inputs[input]) != nullptr) continue;
      const Tensor& whole = *operand.Of(item);
      const int axis = *output->input_axes[input];
      if (axis >= whole.rank() || whole.shape()[axis] != output->length()) {
        layout_.Fail(item, Unforeseen(whole));
        continue;
      }
      rows[item] = {axis, output->row.index};
      dtype = whole.dtype();
    }
    if (!dtype) return;

    const auto shape_of = [&](int item) {
      if (!rows[item]) return Shape{0};
      Shape shape = operand.Of(item)->shape();
      shape[rows[item]->axis] = 1;
      return shape;
    };
    Ragged& taken = held_.emplace_back(AllocateRagged(layout_, *dtype, shape_of, arena));
    for (const int item : layout_.LiveItems()) {
      if (rows[item]) {
        CopyRow(*operand.Of(item), *rows[item], taken[item]);
      } else {
        taken[item] = *operand.Of(item);
      }
    }
    if (dtype == DType::kString) taken = Pack(layout_, taken, arena);
    operand = {.ragged = &taken};
  }

  // A Shape must give the whole value's sizes, and a Reshape's target has them. Neither reads any
  // element, so their input can have the whole value's shape although it holds only one row.
  void ShowWholeShapes(Operand& operand) {
    Ragged& shown = held_.emplace_back(layout_.size());
    for (const int item : layout_.LiveItems()) {
      shown[item] = *operand.Of(item);
      const Selected* output = selections_[item].Find(step_.outputs[0]);
      if (const Selected* input = selections_[item].Find(step_.inputs[0])) {
        shown[item] = shown[item].Reshaped(input->whole);
      } else if (output != nullptr) {  // TakeRows has copied the row.
        Shape whole = shown[item].shape();
        whole[*output->input_axes[0]] = output->length();
        shown[item] = shown[item].Reshaped(std::move(whole));
      }
    }
    operand = {.ragged = &shown};
  }

  // Gives each selected output the shape of its one row.
  void SettleShapes(Outputs& outputs) {
    for (const int item : layout_.LiveItems()) {
      for (size_t j = 0; j < outputs.size(); ++j) {
        const Selected* selected = selections_[item].Find(step_.outputs[j]);
        if (selected == nullptr) continue;
        Tensor& output = outputs[j][item];
        if (step_.kernel->Aliases() && output.shape() == selected->whole)
          output = output.Reshaped(selected->RowShape());
        else if (step_.kernel->Aliases() || output.shape() != selected->RowShape())
          layout_.FailUnlessOk(item, Unforeseen(output));
      }
    }
  }

 private:
  const Plan::Step& step_;
  const absl::Span<const RowSelection> selections_;
  BatchLayout& layout_;
  std::deque<Ragged> held_;  // The operands point to these.
};

}  // namespace

Outputs RunSelectiveStep(const Plan::Step& step, absl::Span<const RowSelection> selections,
                         BatchLayout& layout, Operands inputs, Arena& arena, DeviceStream& stream,
                         Parallel& parallel) {
  SelectiveStep selective(step, selections, layout);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (step.row_rule->use(i) == RowRule::kSameRow) selective.TakeRows(i, inputs[i], arena);
  }
  if (step.kernel->Aliases() || step.row_rule->use(0) == RowRule::kOnlyShape)
    selective.ShowWholeShapes(inputs[0]);
  Outputs outputs = RunStep(step, layout, inputs, arena, stream, parallel);
  selective.SettleShapes(outputs);
  return outputs;
}

}  // namespace ragtime
