#include "engine/text/embedder.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime::text {
namespace {

namespace fs = std::filesystem;

struct PoolingName {
  Pooling mode;
  std::string_view name;  // As "pooling_mode" has it.
  std::string_view flag;  // Older files have one of these for each mode instead.
};

constexpr std::array<PoolingName, 6> kPoolingNames = {{
    {Pooling::kFirst, "cls", "pooling_mode_cls_token"},
    {Pooling::kMax, "max", "pooling_mode_max_tokens"},
    {Pooling::kMean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::kSumOverRoot, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::kWeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pooling::kLast, "lasttoken", "pooling_mode_lasttoken"},
}};

Pooling ReadMode(JsonValue spec) {
  const auto found = std::ranges::find(kPoolingNames, spec.String(), &PoolingName::name);
  if (found != kPoolingNames.end()) return found->mode;
  spec.Expected("a pooling mode of sentence-transformers");
  return Pooling::kMean;
}

Pooling ModeOfSetting(const std::string& value) {
  if (value == "first") return Pooling::kFirst;
  if (value == "last") return Pooling::kLast;
  return value == "max" ? Pooling::kMax : Pooling::kMean;
}

// Whether each sequence's result is FP32, and has this rank and a last axis of fixed size.
bool HoldsVectors(const TensorSpec& spec, size_t rank) {
  const Shape shape = spec.SequenceShape();
  return spec.dtype == DType::kFloat32 && spec.has_rank && shape.size() == rank && shape.back() > 0;
}

struct ModuleEntry {
  std::string kind;  // The name of its class, without the package.
  fs::path folder;
};

// Returns the modules after the transformer. Without a list, a folder may still have the pooling's.
absl::StatusOr<std::vector<ModuleEntry>> ReadModuleList(const ModelFolder& folder) {
  std::vector<ModuleEntry> modules;
  RAGTIME_RETURN_IF_ERROR(folder.ReadJson("modules.json", [&](JsonValue list) {
    for (const JsonValue module : list) {
      const std::string& type = module["type"].String();
      const std::string kind =
          type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : type;
      const fs::path path = module["path"].StringOr("");
      if (path.is_absolute() || std::ranges::count(path, "..") > 0) {
        module["path"].Expected("within the model's folder");
      }
      if (kind != "Transformer") modules.push_back({kind, path});
    }
  }));
  if (modules.empty() && !folder.Find("1_Pooling/config.json").empty()) {
    modules.push_back({"Pooling", "1_Pooling"});
  }
  return modules;
}

}  // namespace

absl::StatusOr<int> FindTokenVectors(const Signature& signature) {
  std::vector<int> candidates;
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    const TensorSpec& spec = signature.outputs[i];
    if (!HoldsVectors(spec, 2) || spec.SequenceAxisWithinSequence() != 0) continue;
    if (spec.name == "last_hidden_state" || spec.name == "token_embeddings") return i;
    if (spec.name != "logits") candidates.push_back(i);
  }
  if (candidates.size() == 1) return candidates[0];
  return Error(absl::StatusCode::kFailedPrecondition,
               "the model gives no embeddings: it has no output last_hidden_state or "
               "token_embeddings, with a vector of FP32 for each token");
}

absl::StatusOr<Embedder> Embedder::Load(const ModelFolder& folder, const Model& model,
                                        const Settings& settings) {
  Embedder embedder;
  RAGTIME_ASSIGN_OR_RETURN(std::vector<ModuleEntry> modules, ReadModuleList(folder));
  if (!modules.empty() && modules[0].kind == "Pooling") {
    RAGTIME_RETURN_IF_ERROR(embedder.ReadPooling(folder, modules[0].folder));
    modules.erase(modules.begin());
  }
  embedder.normalizes_ = !modules.empty() && modules.back().kind == "Normalize";
  if (embedder.normalizes_) modules.pop_back();
  embedder.normalizes_ = settings.normalize.value_or(embedder.normalizes_);
  RAGTIME_RETURN_IF_ERROR(embedder.ChooseOutput(model.signature(), settings));

  // A graph that pools has the later modules in it too.
  if (embedder.modes_.empty()) modules.clear();
  int64_t width = embedder.output_width_ * std::max<int64_t>(std::ssize(embedder.modes_), 1);
  for (const auto& [kind, path] : modules) {
    if (kind == "Normalize") {
      embedder.modules_.emplace_back(Normalization());
    } else if (kind == "Dense") {
      RAGTIME_ASSIGN_OR_RETURN(DenseLayer layer,
                               DenseLayer::Load(folder, path, width, model.plan().target()));
      width = layer.outputs();
      embedder.modules_.emplace_back(std::move(layer));
    } else if (kind != "Dropout") {
      return Unsupported("modules.json: the module {} is not supported", Quoted(kind));
    }
  }
  embedder.full_width_ = width;
  RAGTIME_RETURN_IF_ERROR(
      folder.ReadJson("config_sentence_transformers.json", [&](JsonValue config) {
        embedder.kept_width_ =
            std::min(width, config["truncate_dim"].OptionalInt(1).value_or(width));
      }));
  return embedder;
}

absl::Status Embedder::ReadPooling(const ModelFolder& folder, const fs::path& module) {
  return folder.ReadJson(module / "config.json", [&](JsonValue config) {
    if (config.is_null()) return;
    includes_prompt_ = config["include_prompt"].BoolOr(true);
    const JsonValue mode = config["pooling_mode"];
    if (mode.is_string()) {
      modes_ = {ReadMode(mode)};
    } else if (!mode.is_null()) {
      for (const JsonValue each : mode) modes_.push_back(ReadMode(each));
    } else {
      for (const PoolingName& each : kPoolingNames) {
        if (config[each.flag].BoolOr(false)) modes_.push_back(each.mode);
      }
    }
    if (modes_.empty()) modes_ = {Pooling::kMean};
  });
}

absl::Status Embedder::ChooseOutput(const Signature& signature, const Settings& settings) {
  if (!settings.pooling.empty()) modes_ = {ModeOfSetting(settings.pooling)};
  // The graph does not know where a prompt ends, so it cannot leave that out.
  const absl::StatusOr<int> pooled = signature.FindOutput("sentence_embedding");
  if (pooled.ok() && HoldsVectors(signature.outputs[*pooled], 1) && settings.pooling.empty() &&
      includes_prompt_) {
    output_ = *pooled;
    modes_.clear();
  } else {
    RAGTIME_ASSIGN_OR_RETURN(output_, FindTokenVectors(signature));
    if (modes_.empty()) {
      return Error(
          absl::StatusCode::kFailedPrecondition,
          "the model's folder does not say how to pool, since it has no "
          "1_Pooling/config.json. Give the model the setting pooling=mean, first or last, as "
          "its card says");
    }
  }
  output_width_ = signature.outputs[output_].SequenceShape().back();
  return absl::OkStatus();
}

std::string Embedder::ToString() const {
  std::vector<std::string> steps;
  for (const Pooling mode : modes_) {
    steps.emplace_back(std::ranges::find(kPoolingNames, mode, &PoolingName::mode)->name);
  }
  steps = {modes_.empty() ? "graph" : absl::StrJoin(steps, "+")};
  for (const Module& module : modules_) {
    steps.emplace_back(std::holds_alternative<DenseLayer>(module) ? "dense" : "normalize");
  }
  if (normalizes_) steps.emplace_back("normalize");
  return absl::StrJoin(steps, ", ");
}

absl::Status Embedder::Check(const EmbeddingOptions& options) const {
  if (options.dimensions.value_or(0) <= full_width_) return absl::OkStatus();
  return Invalid("\"dimensions\" is {}, but the model's vectors have only {}", *options.dimensions,
                 full_width_);
}

Reduction::Kind Embedder::reduction() const {
  if (modes_.size() != 1 || !includes_prompt_) return Reduction::kNone;
  switch (modes_[0]) {
    case Pooling::kFirst:
      return Reduction::kFirst;
    case Pooling::kLast:
      return Reduction::kLast;
    case Pooling::kMax:
      return Reduction::kMax;
    case Pooling::kMean:
      return Reduction::kMean;
    default:
      return Reduction::kNone;
  }
}

OutputRequest Embedder::output_request() const { return {output_, {reduction()}}; }

Embeddings Embedder::Embed(const TextBatch& batch, const std::vector<Tensor>& results,
                           const EmbeddingOptions& options) const {
  const bool is_pooled = modes_.empty() || reduction() != Reduction::kNone;
  std::vector<float> rows;
  for (size_t text = 0; text < results.size(); ++text) {
    const absl::Span<const float> result(results[text].data<float>(), results[text].size());
    if (is_pooled) {
      rows.insert(rows.end(), result.begin(), result.end());
      continue;
    }
    // A model of fixed length has padding after the tokens.
    const auto tokens = result.subspan(0, batch.tokens[text].size() * output_width_);
    for (const Pooling mode : modes_) {
      Pool(mode, tokens, output_width_, includes_prompt_ ? 0 : batch.prompt_tokens, rows);
    }
  }

  const auto normalize_rows = [&](size_t used) {
    const size_t width = rows.size() / results.size();
    for (size_t row = 0; row < rows.size(); row += width)
      Normalize({&rows[row], std::min(used, width)});
  };
  for (const Module& module : modules_) {
    if (const auto* dense = std::get_if<DenseLayer>(&module)) {
      rows = dense->Apply(rows);
    } else {
      normalize_rows(SIZE_MAX);
    }
  }
  // The folder's truncate_dim cuts after normalising, and a request's `dimensions` before.
  Embeddings embeddings = {options.dimensions.value_or(kept_width_)};
  if (options.normalizes.value_or(normalizes_)) {
    normalize_rows(options.normalizes || options.dimensions ? embeddings.width : full_width_);
  }
  if (embeddings.width == full_width_) return {full_width_, std::move(rows)};
  for (auto row = rows.begin(); row != rows.end(); row += full_width_) {
    embeddings.values.insert(embeddings.values.end(), row, row + embeddings.width);
  }
  return embeddings;
}

}  // namespace ragtime::text
