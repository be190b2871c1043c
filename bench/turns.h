// Costs of a few percent, which the scatter between whole runs would hide. Two copies of this program, one
// plain and one preloaded, take turns on one processor; each figure is the median ratio of neighbouring turns.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace bench {

struct Load {
  const char* name;
  void (*step)();
  int steps;  // in a turn
  bool threaded = false;
};

// Takes several pairs of copies, as each process gets another layout of addresses.
void print_costs(std::span<const Load> loads, const std::string& library, unsigned pairs, unsigned turns);

// A copy is started with this option, and must then serve the same loads.
constexpr std::string_view serve_option = "--serve";
void serve(std::span<const Load> loads);

}  // namespace bench
