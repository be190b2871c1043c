#include "cli/commands.h"
#include "cli/preload.h"
#include "cli/report/reporter.h"
#include "os/settings.h"

namespace gpuvm::cli {

int run(const Arguments& arguments) {
  Reporter reporter(arguments);
  const Preload preload(arguments.program[0], arguments.settings);
  Launch launch{.command = arguments.program, .variables = preload.variables(), .hand_over_descriptors = true};
  reporter.add_variable(launch.variables);

  const Supervisor supervisor;
  const Outcome outcome = supervisor.run(launch);
  preload.explain_absence();
  if (preload.entered() && !settings.quiet) print_summary(preload.counters());
  const bool written = reporter.write(arguments.program, outcome, preload.counters());
  (written || outcome.ending != Ending{} ? outcome.ending : Ending{.exit_status = tool_failed}).imitate();
}

}  // namespace gpuvm::cli
