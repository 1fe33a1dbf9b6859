#include "engine/framework/plugins.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "base/status.h"

namespace ragtime {
namespace {

static_assert(RAGTIME_MAX_RANK == kMaxRank);

absl::Span<const int32_t> Types(const int32_t* list) {
  size_t count = 0;
  while (list != nullptr && list[count] != 0) ++count;
  return {list, count};
}

struct AttributeView {
  RagtimeAttribute operator()(const int64_t& one) const { return {.ints = &one, .count = 1}; }
  RagtimeAttribute operator()(const float& one) const { return {.floats = &one, .count = 1}; }
  RagtimeAttribute operator()(const Shape& list) const {
    return {.ints = list.data(), .count = list.size()};
  }
  RagtimeAttribute operator()(const std::vector<float>& list) const {
    return {.floats = list.data(), .count = list.size()};
  }
  RagtimeAttribute operator()(const std::string& text) const {
    return {.text = text.c_str(), .count = text.size()};
  }
  RagtimeAttribute operator()(const auto& /*other*/) const {
    node.Fail(Unsupported("a plugin's attributes must be numbers, lists of them, or strings"));
    return {};
  }

  NodeReader& node;
};

class PluginOperator : public Operator {
 public:
  PluginOperator(const RagtimeOperator& op, NodeReader& node)
      : op_(op), outputs_(Types(op.output_types).size()) {
    const absl::Span<const int32_t> inputs = Types(op.input_types);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const DType wanted = *DTypeNumbered(inputs[i]);
      if (!node.has_input(i) || node.input(i).info.dtype != wanted)
        node.Fail(Invalid("input {} must be {}", i, DTypeName(wanted)));
    }
    if (node.input_count() != std::ssize(inputs) || node.output_count() != outputs_) {
      node.Fail(Invalid("it must have {} inputs and {} outputs", inputs.size(), outputs_));
    }
    for (const char* const* name = op.attributes; name != nullptr && *name != nullptr; ++name) {
      const Attribute* given = node.Read(*name);
      attributes_.push_back(given != nullptr
                                ? std::visit(AttributeView{node}, kept_[*name] = *given)
                                : RagtimeAttribute());
    }
  }

  DType OutputType(ValueInfos /*in*/, int output) const override {
    return *DTypeNumbered(op_.output_types[output]);
  }
  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override { return {"plugin"}; }

  // The plugin sees each symbolic dimension as a number from -2 down.
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    std::vector<RagtimeTensor> inputs(in.size()), outputs(out.size());
    Dims open;
    uint8_t sources = 0;
    for (size_t i = 0; i < in.size(); ++i) {
      for (const Dim& size : in[i].shape) {
        if (!size.is_number()) open.push_back(size);
        inputs[i].shape[inputs[i].rank++] =
            size.is_number() ? size.number() : -1 - std::ssize(open);
        sources |= size.sources();
      }
    }
    RAGTIME_RETURN_IF_ERROR(Invoke(op_.infer, inputs, outputs));
    for (size_t i = 0; i < out.size(); ++i) {
      if (outputs[i].rank < 0 || outputs[i].rank > kMaxRank)
        return absl::InternalError("the plugin gave an impossible rank");
      for (const int64_t size : Ints(outputs[i].shape, outputs[i].rank)) {
        if (size < 0 && (open.empty() || size < -1 - std::ssize(open)))
          return absl::InternalError("the plugin gave a negative size");
        out[i].shape.push_back(size >= 0                      ? size
                               : size == RAGTIME_UNKNOWN_SIZE ? Dim::Unknown(sources)
                                                              : open[-2 - size]);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Compute(ragtime::OpContext& context) const override {
    std::vector<RagtimeTensor> inputs, outputs;
    for (int i = 0; i < context.input_count(); ++i) inputs.push_back(ViewOf(context.input(i)));
    for (int i = 0; i < context.output_count(); ++i) outputs.push_back(ViewOf(context.output(i)));
    return Invoke(op_.compute, inputs, outputs);
  }

 private:
  static RagtimeTensor ViewOf(Tensor tensor) {
    RagtimeTensor view = {.rank = tensor.rank(), .data = tensor.mutable_data()};
    std::ranges::copy(tensor.shape(), view.shape);
    return view;
  }

  absl::Status Invoke(RagtimeFunction* function, const std::vector<RagtimeTensor>& inputs,
                      std::vector<RagtimeTensor>& outputs) const {
    const char* complaint = function(attributes_.data(), inputs.data(), outputs.data());
    return complaint == nullptr ? absl::OkStatus()
                                : Invalid("the plugin says {:?}", std::string_view(complaint));
  }

  const RagtimeOperator& op_;
  const size_t outputs_;
  Attributes kept_;
  std::vector<RagtimeAttribute> attributes_;  // They point into kept_.
};

}  // namespace

absl::Status Plugins::Load(const std::string& path) {
  // Without a slash, the path would be looked for among the system's libraries.
  void* library = dlopen((std::filesystem::path(".") / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return Invalid("cannot load it: {:?}", std::string_view(dlerror()));
  const auto* plugin = static_cast<const RagtimePlugin*>(dlsym(library, "ragtime_plugin"));
  if (plugin == nullptr) return Invalid("it does not define ragtime_plugin");
  if (plugin->version != RAGTIME_PLUGIN_VERSION) {
    return Invalid(
        "it was built for version {} of ragtime_plugin.h, but this server has version {}",
        plugin->version, RAGTIME_PLUGIN_VERSION);
  }
  const auto are_known = [](const int32_t* types) {
    return !Types(types).empty() && std::ranges::all_of(Types(types), [](int32_t type) {
      return DTypeNumbered(type).has_value();
    });
  };
  for (const RagtimeOperator& op : absl::MakeSpan(plugin->operators, plugin->count)) {
    if (op.domain == nullptr || *op.domain == '\0' || op.name == nullptr || op.infer == nullptr ||
        op.compute == nullptr || !are_known(op.input_types) || !are_known(op.output_types)) {
      return Invalid(
          "each operator needs a domain, a name, both functions, and numeric inputs and outputs");
    }
    const std::string name = fmt::format("{}.{}", op.domain, op.name);
    if (name.starts_with("ragtime.") || name.starts_with("ai.ragtime.") ||
        !operators_.emplace(name, &op).second) {
      return Invalid("the name {:?} is taken", name);
    }
  }
  return absl::OkStatus();
}

std::unique_ptr<Operator> Plugins::Make(NodeReader& node) const {
  return std::make_unique<PluginOperator>(*operators_.find(node.op())->second, node);
}

}  // namespace ragtime
