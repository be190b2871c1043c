#include "cli/preload.h"

#include <cstdlib>

#include "cli/incompatibility.h"
#include "cli/text.h"

namespace gpuvm::cli {
namespace {

constexpr const char* library_name = "libgpuvm-preload.so";

void prepend(Variables& variables, const char* name, const std::string& item) {
  const char* given = getenv(name);
  variables[name] = given && *given ? item + ":" + given : item;
}

}  // namespace

std::filesystem::path find_preload_library() {
  const auto tool_folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const auto in = [&](const char* folder) { return (tool_folder / folder / library_name).lexically_normal(); };
  for (const char* folder : {GPUVM_BIN_TO_LIB, "../lib"})  // installed, and in the build tree
    if (access(in(folder).c_str(), R_OK) == 0) return in(folder);
  throw Failure(tool_failed, "cannot find " + in(GPUVM_BIN_TO_LIB).string());
}

Preload::Preload(const std::string& program, const Variables& settings) : variables_(settings) {
  const std::string library = loadable_path();
  if (const auto incompatibility = find_incompatibility(program)) {
    tell(incompatibility->reason + ", so it runs without gpuvm");
    warned_ = true;
    if (!incompatibility->ignores_preload) return;
  }
  variables_[Counters::variable] = counters_.path();
  prepend(variables_, "LD_PRELOAD", library);
  // A child built with AddressSanitizer would refuse to start behind another library.
  prepend(variables_, "ASAN_OPTIONS", "verify_asan_link_order=0");
}

std::string Preload::loadable_path() {
  const auto library = find_preload_library();
  // LD_PRELOAD has no way to quote these characters.
  if (library.string().find_first_of(" :$") == std::string::npos) return library;
  library_folder_ =
      Descriptor(checked(open(library.parent_path().c_str(), O_PATH | O_CLOEXEC), "open the library's folder"));
  return library_folder_.shared_path() + "/" + library_name;
}

const Counters& Preload::counters() const {
  counters_->step_down_reason.back() = '\0';
  return *counters_;
}

void Preload::explain_absence() const {
  if (!entered() && !warned_) tell("the program never loaded the preload library, so it ran without gpuvm");
}

}  // namespace gpuvm::cli
