// From return addresses to functions, files and lines.
#pragma once

#include <compare>
#include <memory>

#include "cli/report/reader.h"

struct Dwfl;

namespace gpuvm::cli {

// Each part is empty or 0 where nothing tells it.
struct Location {
  std::string function, file;
  int line = 0;
  std::string module;
  uint64_t address = 0;  // only where there is no line: a compiler may copy one line to many addresses
  bool is_python = false;
  bool is_other_threads = false;  // the main thread was here while a library's thread did the work

  auto operator<=>(const Location&) const = default;  // NOLINT(modernize-use-nullptr): the 0 is the compiler's
  std::string describe() const;                       // "solve (solver.cpp:54)"
  std::string where() const;                          // "solver.cpp:54"
};

class Symbols {
 public:
  Symbols();

  // Innermost first, with a location of its own for each inlined function.
  std::vector<Location> resolve(const std::vector<CodeAddress>& stack);

 private:
  const std::vector<Location>& locations_at(const CodeAddress& code);

  std::map<std::string, std::shared_ptr<Dwfl>> modules_;
  std::map<std::pair<std::string, uint64_t>, std::vector<Location>> locations_;
};

}  // namespace gpuvm::cli
