#pragma once

#include "cli/report/reader.h"

namespace gpuvm::cli {

struct Verdict {
  std::string words;        // one of a few fixed phrases
  std::string explanation;  // a sentence
};

Verdict judge(const Figures& site);

}  // namespace gpuvm::cli
