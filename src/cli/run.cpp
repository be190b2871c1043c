// `gpuvm run`.
#include <sys/resource.h>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/preload.h"
#include "cli/reporter.h"
#include "os/settings.h"
#include "stats/summary.h"

namespace gpuvm::cli {
namespace {

// The tool and its idle process would count against a limit that may have been cut to fit the program.
bool processes_are_scarce() {
  constexpr rlim_t few = 256;
  rlimit limit{};
  return getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur <= few;
}

// Throws a Shortage only before the program has started.
[[noreturn]] void supervise(const Words& program, Preload& preload, Reporter& reporter) {
  preload.share_counters();
  Launch launch{.command = program, .variables = preload.variables(), .hand_over_descriptors = true};
  reporter.start_recording(launch.variables);

  const Supervisor supervisor;
  const Outcome outcome = supervisor.run(launch);
  preload.explain_absence();
  if (preload.entered() && !settings.quiet) print_summary(preload.counters());
  const bool written = reporter.write(outcome, preload.counters());
  reporter.print_summary();
  // The program's own failure says more than the tool's.
  (written || outcome.ending != Ending{} ? outcome.ending : Ending{.exit_status = tool_failed}).exit_likewise();
}

}  // namespace

int run(const Arguments& arguments) {
  Reporter reporter(arguments);
  Preload preload(arguments.program[0], arguments.settings);
  const Launch alone{.command = arguments.program, .variables = preload.variables()};
  try {
    if (reporter.is_wanted() || !processes_are_scarce()) supervise(arguments.program, preload, reporter);
  } catch (const Shortage& shortage) {
    if (reporter.is_wanted()) tell(shortage.what() + std::string(", so there will be no report or trace"));
  }
  become(alone);
}

}  // namespace gpuvm::cli
