// How long transfers took, and how long they would take without gpuvm. docs/reports.md gives the method.
#pragma once

#include "cli/report/verdict.h"

namespace gpuvm::cli {

// In seconds, for one call or one byte.
struct Speeds {
  double call;
  double byte;         // of ordinary memory, which a driver copies on one thread
  double fresh_byte;   // on top of that, for a page that nobody has touched
  double pinned_byte;  // which only the bus limits

  static const Speeds& of_this_machine();  // measures them, the first time
};

// In seconds.
struct Estimate {
  double in_this_run = 0;  // without the waits for kernels
  double in_plain_run = 0;
  double saved_by_change = 0;  // of a plain run, by following the verdict's advice

  double saved_by_gpuvm() const { return in_plain_run - in_this_run; }
  void add(const Estimate& other);
};

Estimate estimate_time(const Figures& site, const Verdict& verdict, const Speeds& speeds,
                       bool device_shares_host_memory);

}  // namespace gpuvm::cli
