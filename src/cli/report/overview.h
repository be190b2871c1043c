// The sentences at the top of a report.
#pragma once

#include "cli/report/estimate.h"
#include "cli/report/sites.h"

namespace gpuvm::cli {

// At most 1, though threads and processes transfer at the same time.
double share_of_run(double seconds, double run_seconds);

std::string headline(const FinishedRun& run, const Estimate& all);
std::string words_of_estimate(const FinishedRun& run, const Estimate& all);  // empty without transfers
std::vector<std::string> notes_on(const FinishedRun& run);

}  // namespace gpuvm::cli
