// Operators from users' libraries.

#ifndef RAGTIME_ENGINE_FRAMEWORK_PLUGINS_H_
#define RAGTIME_ENGINE_FRAMEWORK_PLUGINS_H_

#include <map>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "engine/framework/node_reader.h"
#include "engine/framework/operator.h"
#include "plugin/ragtime_plugin.h"

namespace ragtime {

// The libraries stay loaded until the process ends.
class Plugins {
 public:
  absl::Status Load(const std::string& path);

  bool Has(std::string_view op) const { return operators_.contains(op); }
  // Reports what is wrong with the node to its reader.
  std::unique_ptr<Operator> Make(NodeReader& node) const;

 private:
  std::map<std::string, const RagtimeOperator*, std::less<>> operators_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_PLUGINS_H_
