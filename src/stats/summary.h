// What a run's counters come to, in a few lines. A report shows the same remarks.
#pragma once

#include "stats/counters.h"

namespace gpuvm {

// Why there were no transfers, as a sentence without its capital and full stop.
const char* why_no_transfers(const Counters& counters);

// These two are null where they do not apply.
const char* remark_on_excess(const Counters& counters);
const char* remark_on_shared_memory(const Counters& counters);

// The lines that end a run, on stderr.
void print_summary(const Counters& counters);

}  // namespace gpuvm
