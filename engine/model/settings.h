// The settings that a user can give a model.

#ifndef RAGTIME_ENGINE_MODEL_SETTINGS_H_
#define RAGTIME_ENGINE_MODEL_SETTINGS_H_

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/streaming/state_spec.h"

namespace ragtime {

struct Settings {
  using Axis = std::optional<int>;  // The value "none" is nullopt.

  // An output that is an input of the sequence's next chunk.
  struct DeclaredState {
    std::string input;
    std::string output;
    // A Triton configuration also describes the initial state, which is zeros unless it has a file.
    std::optional<DType> dtype;
    std::optional<Shape> shape;
    std::filesystem::path file;
  };

  // One of Triton's control inputs, which tell the model about a chunk. It has one element.
  struct Control {
    HiddenInput::Kind kind;
    std::string input;
    DType dtype;
    int rank;  // For an input whose rank the model leaves open.
    double if_false = 0;
    double if_true = 0;
  };

  // Parses KEY -> VALUE pairs, and refuses unknown keys and invalid values.
  static absl::StatusOr<Settings> Parse(const std::map<std::string, std::string>& pairs);
  static bool IsKey(const std::string& key);

  // The key is the name of an input or output. Axes are numbered as in the model's file.
  std::map<std::string, Axis> batch_axes;
  std::map<std::string, Axis> sequence_axes;
  // The batch axis of the inputs that `batch_axes` does not name.
  std::optional<Axis> batch_axis;
  // The input that marks the caller's padding, for ModelInfer too. If it is empty, Predict goes by
  // the masks that it recognises, and if it is "none", no input is taken for a mask.
  std::string lengths_from;
  // A minibatch stops growing at this many rows. By default, the model's operators decide.
  std::optional<int64_t> max_rows;
  bool rewrite = true;
  DType precision = DType::kFloat32;
  Device device = Device::kCpu;
  std::optional<int> device_index;  // Its place in the list of OpenCL devices.
  std::optional<bool> uses_images;  // From device_memory. By default, the device's kind decides.

  // These are for sequences that go on across requests.
  std::vector<DeclaredState> states;
  std::vector<Control> controls;
  bool needs_sequence_id = false;  // It is true if there is any of those two.
  bool stream = false;
  std::optional<double> idle_seconds;

  // The rest are for texts. Those that are not given come from the model's folder.
  std::string pooling;  // "mean", "max", "first" or "last".
  std::optional<bool> normalize;
  std::optional<int64_t> max_length;
  bool truncate = false;
  std::string prompt_name;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_SETTINGS_H_
