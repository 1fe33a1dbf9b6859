// The gradients of the operators that rearrange all the elements of their inputs.

#include "engine/framework/axes.h"
#include "engine/gradients/backward.h"
#include "engine/gradients/nodes.h"

namespace ragtime::gradients {
namespace {

void Identity(Backward& b) { b.Give(0, b.dy()); }

void Reshape(Backward& b) { b.Give(0, b.ReshapeLike(b.dy(), b.x())); }

void Transpose(Backward& b) {
  const Shape order = b.node().Get("perm", Shape());
  b.Give(0, order.empty() ? b("Transpose", {b.dy()}) : b.Transpose(b.dy(), InverseOrder(order)));
}

void Expand(Backward& b) { b.GiveSummed(0, b.dy()); }

void SumTo(Backward& b) { b.Give(0, b("Expand", {b.dy(), b.ShapeOf(b.x())})); }

void Concat(Backward& b) {
  const auto axis = b.node().Get<int64_t>("axis", 0);
  std::vector<ValueId> sizes;
  for (const ValueId input : b.node().inputs)
    sizes.push_back(b.SizeOf(input, static_cast<int>(axis)));
  const std::vector<ValueId> parts =
      b.Add({.op = "Split", .inputs = {b.dy(), b.Concat(sizes)}, .attributes = {{"axis", axis}}},
            sizes.size());
  for (size_t i = 0; i < parts.size(); ++i) b.Give(i, parts[i]);
}

void Split(Backward& b) {
  std::vector<ValueId> parts(b.node().outputs.size());
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = b.dy(i) != kNoValue ? b.dy(i) : b.ZerosLike(b.y(i));
  b.Give(0, b.Concat(parts, b.node().Get<int64_t>("axis", 0)));
}

// The gaps after the sequences get zeros.
void ToSequence(Backward& b) {
  const ValueId padded = b("ai.ragtime.UnpackSequence", {b.dy()});
  const Term lacking = b.ShapeOf(b.x()) - b.Apply("Shape", {padded});
  b.Give(0, b("Pad", {padded, b.Concat({b.List(Shape(b.RankOf(b.x()), 0)), lacking})}));
}

// The new last axes give ToSequenceLike an axis to cut, even if each sequence is one number. Any
// further axis that varies has been padded too.
void UnpackSequence(Backward& b) {
  const int rank = b.RankOf(b.x());
  const Shape added = rank == 1 ? Shape{1} : Shape();
  ValueId own =
      b("ai.ragtime.ToSequenceLike", {b.Unsqueeze(b.dy(), added), b.Unsqueeze(b.x(), added)});
  if (rank == 1) own = b.Reshape(own, {1});
  const Dims shape = b.info(b.x()).shape;
  if (rank > 2 && !NumElements(DimSpan(shape).subspan(2)).is_number())
    own = b("Slice", {own, b.List(Shape(rank, 0)), b.ShapeOf(b.x())});
  b.Give(0, own);
}

constexpr GradientRule kShapeRules[] = {
    {"Concat", Concat},
    {"Dropout Identity ragtime.Variable", Identity},
    {"Expand", Expand},
    {"Flatten Reshape Squeeze Unsqueeze ragtime.FitMask", Reshape},
    {"Split", Split},
    {"Transpose", Transpose},
    {"ai.ragtime.ToSequence ai.ragtime.ToSequenceLike", ToSequence},
    {"ai.ragtime.UnpackSequence", UnpackSequence},
    {ops::kSumTo, SumTo},
};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kShapeGradients = gradients::kShapeRules;
