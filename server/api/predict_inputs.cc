#include "server/api/predict_inputs.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/model/fill_in.h"
#include "engine/sparse/sparse_tensor.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

// An input needs no name if the model needs only that one.
absl::StatusOr<int> FindInput(const Signature& signature, const std::string& name) {
  if (!name.empty()) return signature.FindInput(name);
  std::vector<int> needed;
  std::vector<std::string> names;
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    if (CanFillIn(signature.inputs[i])) continue;
    needed.push_back(i);
    names.push_back(Quoted(signature.inputs[i].name));
  }
  if (needed.empty()) return signature.FindInput(name);
  if (needed.size() == 1) return needed[0];
  return Invalid("an input has no name, but the model needs several, so each must be named: {}",
                 absl::StrJoin(names, ", "));
}

Shape GivenShape(const v1::Sequence& sequence) {
  return {sequence.shape().sizes().begin(), sequence.shape().sizes().end()};
}

// A sparse sequence needs no shape if the model allows only one.
Shape SparseShape(const TensorSpec& spec, const v1::Sequence& sequence) {
  return sequence.has_shape() ? GivenShape(sequence) : spec.SequenceShape();
}

// The result points into the message.
absl::StatusOr<SparseTensor> AsSparse(const TensorSpec& spec, const v1::Sequence& sequence,
                                      Tensor values) {
  SparseTensor sparse = {SparseShape(spec, sequence), sequence.sparse().indices(),
                         std::move(values)};
  if (!sequence.has_shape() &&
      (!spec.has_rank || std::ranges::count(sparse.shape, TensorSpec::kDynamic) > 0))
    return Invalid("it is sparse, and so needs a shape");
  RAGTIME_RETURN_IF_ERROR(sparse.Check());
  // Before any memory is taken for that shape, it must be one that the model takes.
  RAGTIME_RETURN_IF_ERROR(spec.Check(sparse.values.Reshaped(sparse.shape), spec.SequenceShape()));
  return sparse;
}

absl::StatusOr<Tensor> DecodeDense(const TensorSpec& spec, const std::string& datatype,
                                   v1::Sequence& sequence) {
  RAGTIME_ASSIGN_OR_RETURN(Tensor values, DecodeValues(spec, datatype, sequence));
  // A column of a table has the shape [1], and takes a scalar for that.
  if (values.rank() == 0 && spec.batch_axis && spec.SequenceShape() == Shape{1})
    return values.Reshaped({1});
  if (!sequence.has_sparse()) return values;
  RAGTIME_ASSIGN_OR_RETURN(const SparseTensor sparse, AsSparse(spec, sequence, std::move(values)));
  return sparse.ToDense();
}

absl::StatusOr<SparseRows> DecodeRows(const TensorSpec& spec, const std::string& datatype,
                                      v1::Sequence& sequence) {
  RAGTIME_ASSIGN_OR_RETURN(Tensor values, DecodeValues(spec, datatype, sequence));
  if (!sequence.has_sparse()) {
    RAGTIME_RETURN_IF_ERROR(spec.Check(values, spec.SequenceShape()));
    return SparseTensor::Compress(values);
  }
  RAGTIME_ASSIGN_OR_RETURN(const SparseTensor sparse, AsSparse(spec, sequence, std::move(values)));
  return sparse.ToRows();
}

// JSON has no other way than as strings to write the floats that are not finite.
absl::StatusOr<Tensor> DecodeStrings(DType dtype, Shape shape, const v1::Sequence& sequence) {
  if (dtype == DType::kString) return TensorFromStrings(std::move(shape), sequence.strings());
  std::vector<double> values;
  for (const std::string& text : sequence.strings()) {
    if (text != "NaN" && text != "Infinity" && text != "-Infinity")
      return Invalid(
          "it takes {}, but got strings. For a model with a tokenizer, send them as texts",
          DTypeName(dtype));
    values.push_back(std::stod(text));
  }
  return TensorFromValues(dtype, std::move(shape), values);
}

double ProductOf(Ints sizes) {
  double product = 1;
  for (const int64_t size : sizes) product *= std::clamp(static_cast<double>(size), 0.0, 0x1p31);
  return std::isfinite(product) ? product : 0;  // A shape of so many axes is refused unread.
}

}  // namespace

absl::StatusOr<Tensor> DecodeValues(const TensorSpec& spec, const std::string& datatype,
                                    v1::Sequence& sequence) {
  RAGTIME_ASSIGN_OR_RETURN(const DType dtype, datatype.empty() ? spec.dtype : ParseDType(datatype));
  const auto shape_for = [&](int64_t count) {
    return sequence.has_shape() && !sequence.has_sparse() ? GivenShape(sequence) : Shape{count};
  };
  const bool raw = !sequence.data().empty();
  const bool integers = !sequence.integers().empty();
  const bool floats = !sequence.floats().empty();
  const bool strings = !sequence.strings().empty();
  if (std::ranges::count(std::array{raw, integers, floats, strings}, true) > 1)
    return Invalid("only one of data, integers, floats and strings may be given");
  if (dtype == DType::kString && sequence.has_sparse()) return Invalid("strings cannot be sparse");
  if (strings) return DecodeStrings(dtype, shape_for(sequence.strings_size()), sequence);
  if (integers) {
    return TensorFromValues(dtype, shape_for(sequence.integers_size()), sequence.integers());
  }
  if (floats) return TensorFromValues(dtype, shape_for(sequence.floats_size()), sequence.floats());
  if (raw && datatype.empty()) return Invalid("raw data needs a datatype");
  if (dtype == DType::kString && !sequence.has_shape())
    return ParseRecords(std::nullopt, sequence.data());
  Shape shape = shape_for(std::ssize(sequence.data()) / ElementBytes(dtype));
  return Tensor::FromBytes(dtype, std::move(shape), std::move(*sequence.mutable_data()));
}

bool HasSparseSequences(const v1::PredictRequest& message) {
  return std::ranges::any_of(message.inputs(), [](const v1::Input& input) {
    return std::ranges::any_of(input.sequences(), &v1::Sequence::has_sparse);
  });
}

bool MixesSparseAndDense(const v1::PredictRequest& message) {
  return std::ranges::any_of(message.inputs(), [](const v1::Input& input) {
    const int64_t sparse = std::ranges::count_if(input.sequences(), &v1::Sequence::has_sparse);
    return sparse > 0 && sparse < input.sequences_size();
  });
}

// An input that is filled in has at most one element for each element of the largest given one.
int64_t CountAddedBytes(const Signature& signature, const std::vector<int>& sparse_inputs,
                        const v1::PredictRequest& message) {
  // Rows are sorted and built in lists that grow, and are then copied.
  constexpr double kBytesPerEntry = 48, kBytesPerRow = 24;
  double bytes = 0, most_elements = 0;
  for (const v1::Input& input : message.inputs()) {
    const absl::StatusOr<int> index = FindInput(signature, input.name());
    if (!index.ok()) continue;
    const TensorSpec& spec = signature.inputs[*index];
    const bool as_rows = std::ranges::count(sparse_inputs, *index) > 0;
    const int64_t element_bytes = ElementBytes(DTypeNamed(input.datatype()).value_or(spec.dtype));
    double elements = 0;
    for (const v1::Sequence& sequence : input.sequences()) {
      const int64_t count = std::ssize(sequence.data()) / element_bytes + sequence.integers_size() +
                            sequence.floats_size();
      const auto given = static_cast<double>(count);
      // A record of 4 bytes or more gets an element of 8.
      if (spec.dtype == DType::kString)
        bytes += 3 * static_cast<double>(sequence.ByteSizeLong()) + 8.0 * sequence.strings_size();
      double size = sequence.has_sparse() ? ProductOf(SparseShape(spec, sequence)) : given;
      if (as_rows) {
        size /= static_cast<double>(spec.shape.back());
        bytes += given * kBytesPerEntry + size * kBytesPerRow;
      } else if (sequence.has_sparse()) {
        bytes += 2 * size * static_cast<double>(element_bytes);  // Cutting its padding may copy it.
      }
      elements += size;
    }
    most_elements = std::max(most_elements, elements);
  }
  for (const TensorSpec& spec : signature.inputs) {
    const bool is_given = std::ranges::count(message.inputs(), spec.name, &v1::Input::name) > 0;
    if (is_given || !CanFillIn(spec) || spec.default_value.present()) continue;
    bytes += most_elements * static_cast<double>(ElementBytes(spec.dtype));
  }
  return static_cast<int64_t>(std::min(bytes, 0x1p60));
}

absl::StatusOr<std::vector<std::vector<Tensor>>> DecodeInputs(const Signature& signature,
                                                              const std::vector<int>& sparse_inputs,
                                                              const Limits& limits,
                                                              v1::PredictRequest& message) {
  std::vector<std::vector<Tensor>> lists(signature.inputs.size() + 2 * sparse_inputs.size());
  for (v1::Input& input : *message.mutable_inputs()) {
    RAGTIME_ASSIGN_OR_RETURN(const int index, FindInput(signature, input.name()));
    const TensorSpec& spec = signature.inputs[index];
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(input.sequences_size(), limits.sequences));
    if (!lists[index].empty()) return Invalid("input {:?} is given twice", spec.name);
    if (input.sequences().empty()) return Invalid("input {:?} has no sequences", spec.name);

    const auto place = std::ranges::find(sparse_inputs, index);
    const auto decode = [&](v1::Sequence& sequence) -> absl::Status {
      if (place == sparse_inputs.end()) {
        RAGTIME_ASSIGN_OR_RETURN(Tensor dense, DecodeDense(spec, input.datatype(), sequence));
        lists[index].push_back(std::move(dense));
        return absl::OkStatus();
      }
      RAGTIME_ASSIGN_OR_RETURN(SparseRows rows, DecodeRows(spec, input.datatype(), sequence));
      const size_t own = signature.inputs.size() + 2 * (place - sparse_inputs.begin());
      lists[index].push_back(std::move(rows.bounds));
      lists[own].push_back(std::move(rows.columns));
      lists[own + 1].push_back(std::move(rows.values));
      return absl::OkStatus();
    };
    for (v1::Sequence& sequence : *input.mutable_sequences()) {
      if (const absl::Status status = decode(sequence); !status.ok())
        return Within(fmt::format("input {:?}, sequence {}", spec.name, lists[index].size()),
                      status);
    }
  }
  return lists;
}

}  // namespace ragtime
