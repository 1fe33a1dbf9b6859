#include "server/check.h"

#include <fstream>

#include "base/files.h"
#include "base/status.h"
#include "engine/generation/generator.h"
#include "engine/inspect/formats.h"
#include "engine/inspect/summary.h"
#include "engine/text/text_model.h"
#include "server/repository/loader.h"

namespace ragtime {

absl::Status CheckModels(const Options& options, const Target& target) {
  Repository repository;
  Loader loader(options.model_paths, target, repository);
  RAGTIME_RETURN_IF_ERROR(loader.FindStartUpModels());
  loader.LoadStartUpModels();

  std::string graphs;
  for (const auto& [name, entry] : repository.List()) {
    for (const auto& [version, servable] : entry.versions) {
      const Outline outline(*servable->model);
      const std::string title = fmt::format("{}, version {}", name, version);
      const std::string texts = servable->generator.ok()
                                    ? "  " + (*servable->generator)->ToString() + "\n"
                                : servable->text.ok() ? "  " + (*servable->text)->ToString() + "\n"
                                                      : "";
      fmt::print("{}: {} steps on {}\n{}{}\n{}\nFor one sequence of T steps:\n{}\n", title,
                 outline.graph.steps.size(), servable->model->plan().target().ToString(),
                 servable->model->signature().ToString() + servable->model->state().ToString(),
                 texts, Summary(outline), Listing(outline));
      graphs += Graphviz(outline, title);
    }
  }
  if (!options.graphviz.empty() && !(std::ofstream(options.graphviz) << graphs << std::flush)) {
    return Within(fmt::format("cannot write {:?}", options.graphviz), LastSystemError());
  }
  return repository.ready() ? absl::OkStatus() : Invalid("not every model loads");
}

}  // namespace ragtime
