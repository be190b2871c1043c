// `gpuvm report`: the report so far of the recorded run that it was started in.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/messages.h"
#include "cli/recorded_command.h"
#include "cli/report/report.h"
#include "os/shared_memory.h"
#include "os/thread.h"

namespace gpuvm::cli {
namespace {

// Null if the Layout's variable is not set. It stays mapped until the tool ends.
template <class Layout>
Layout* map_from_run() {
  const char* name = getenv(Layout::variable);
  if (!name || !*name) return nullptr;
  auto* mapped = static_cast<Layout*>(os::map_shared(name, sizeof(Layout)));
  if (!mapped || mapped->format != Layout::current_format)
    throw Failure(tool_failed, std::string("cannot read the recording (") + Layout::variable + "=" + name +
                                   "): its run has ended, or is another user's or another version's");
  return mapped;
}

bool wants_html(const std::string& given) {
  std::string format(trimmed(given));
  std::ranges::transform(format, format.begin(), [](unsigned char letter) { return tolower(letter); });
  if (format != "json" && format != "html")
    throw Failure(bad_usage, "--format must be json or html, not '" + given + "'");
  return format == "html";
}

ScriptNames read_names(const std::string& path) {
  try {
    return Json::parse(std::ifstream(path)).get<ScriptNames>();
  } catch (const std::exception&) {
    throw Failure(bad_usage, "--names needs a file with a JSON object of strings, and '" + path + "' is none");
  }
}

}  // namespace

int live_report(const std::optional<std::string>& format, const std::optional<std::string>& names_file) {
  const bool as_html = format && wants_html(*format);
  const ScriptNames names = names_file ? read_names(*names_file) : ScriptNames();
  const Recording* recording = map_from_run<Recording>();
  Counters* counters = recording ? map_from_run<Counters>() : nullptr;
  if (!counters)
    throw Failure(bad_usage, "not inside a recorded run; start one with 'gpuvm run --record -- PROGRAM'");
  counters->step_down_reason.back() = '\0';

  Words command;
  if (const RecordedCommand* recorded = map_from_run<RecordedCommand>()) {
    command = recorded->words();
    settings.policy = std::min(Policy{recorded->policy}, Policy::off);
  } else {
    read_environment(settings);
  }
  const uint64_t nanoseconds = os::now_ns() - recording->start;
  const Outcome so_far{.ending = {}, .seconds = static_cast<double>(nanoseconds) / 1e9};
  Symbols symbols;
  const std::string json =
      json_report({command, so_far, *counters, *recording, nanoseconds, true, names}, symbols);
  const std::string text = as_html ? html_report(json) : json;
  fwrite(text.data(), 1, text.size(), stdout);
  return 0;
}

}  // namespace gpuvm::cli
