#pragma once

#include "cli/report/reader.h"

namespace gpuvm::cli {

struct Verdict {
  std::string words;        // one of a few fixed phrases
  std::string explanation;  // in sentences, as is the advice
  std::string advice;
  double waste = 0;  // the share of the site's bytes that following the advice would spare
};

struct Circumstances {
  bool is_linked = false;
  std::string first_touch = {};  // such as "solver.cpp:54", or empty
  bool first_touch_writes = false;
  std::string protection_ended_at = {};
};

Verdict judge(const Figures& site, const Circumstances& circumstances);

// The fetches after which gpuvm could no longer see what the host does.
BytesBy<Need> early_part(BytesBy<Need> fetched);

}  // namespace gpuvm::cli
