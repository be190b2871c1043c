// The rows of a report: recorded sites with their places, merged where a user could not tell them apart.
#pragma once

#include "cli/report/report.h"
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
};

// Most bytes first.
std::vector<Site> find_sites(const FinishedRun& run, Symbols& symbols);

}  // namespace gpuvm::cli
