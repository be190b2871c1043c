// The rows of a report: recorded sites with their places, merged where a user could not tell them apart.
#pragma once

#include <optional>

#include "cli/report/finished_run.h"
#include "cli/report/symbols.h"
#include "cli/report/verdict.h"

namespace gpuvm::cli {

struct Site {
  std::string call;
  std::vector<SiteId> ids;
  Figures figures;
  Verdict verdict;

  Location place;
  std::vector<Location> stack;
  // The frames outside and inside `place` at which it parts from the other sites with the same place and call.
  std::vector<Location> called_from, through;

  Location first_touch;
  std::vector<Location> first_touch_stack;  // empty if the host was not seen to touch the data
  bool first_touch_writes = false;
  std::optional<Location> protection_ended_at;  // the fork, or the transfer that needed the room
};

// Most bytes first.
std::vector<Site> find_sites(const FinishedRun& run, Symbols& symbols);

}  // namespace gpuvm::cli
