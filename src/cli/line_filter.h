#pragma once

#include <string_view>

#include "cli/supervisor.h"

namespace gpuvm::cli {

// The patterns of --ignore.
class LineFilter {
 public:
  // Refuses a bad pattern.
  explicit LineFilter(const Words& patterns);
  ~LineFilter();

  // Whether any pattern matches somewhere in the line.
  bool matches(std::string_view line) const;

 private:
  struct Pattern;  // keeps <regex>, which is slow to compile, out of this header
  std::vector<Pattern> patterns_;
};

}  // namespace gpuvm::cli
