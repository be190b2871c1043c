#pragma once

#include "cli/report/notebooks.h"
#include "cli/supervisor.h"
#include "stats/counters.h"
#include "stats/recording.h"

namespace gpuvm::cli {

struct FinishedRun {
  const Words& command;
  const Outcome& outcome;
  const Counters& counters;
  const Recording& recording;
  uint64_t nanoseconds;        // since the recording's start
  bool still_running = false;  // the report shows the run so far, and of the outcome only `seconds` counts
  ScriptNames script_names = {};
};

}  // namespace gpuvm::cli
