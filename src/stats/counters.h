// What gpuvm did, as counters. `gpuvm run` shares one Counters with every process that it starts, through the
// file that GPUVM_COUNTERS names, so the figures survive a crash and children add to the same totals.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "stats/reasons.h"

namespace gpuvm {

struct Counters {
  static constexpr uint64_t current_format = 0x6770'7576'6d00'0002;
  static constexpr const char* variable = "GPUVM_COUNTERS";

  uint64_t format = 0;
  std::atomic<uint64_t>
      processes_entered{};  // that loaded the preload library, whether they used OpenCL or not
  std::array<std::atomic<uint64_t>, static_cast<size_t>(Counter::count)> values{};
  std::array<std::atomic<uint64_t>, static_cast<size_t>(Bypass::count)> bypassed_bytes{};
  std::array<std::atomic<uint64_t>, static_cast<size_t>(Need::count)> fetched_bytes{};
  std::array<std::atomic<uint64_t>, static_cast<size_t>(Side::count)> peak_extra_bytes{};  // of any one process
  std::atomic<bool> stepped_down{};
  std::array<char, 200> step_down_reason{};

  uint64_t operator[](Counter counter) const { return values[static_cast<size_t>(counter)]; }
  uint64_t operator[](Bypass reason) const { return bypassed_bytes[static_cast<size_t>(reason)]; }
  uint64_t operator[](Need need) const { return fetched_bytes[static_cast<size_t>(need)]; }
  uint64_t operator[](Side side) const { return peak_extra_bytes[static_cast<size_t>(side)]; }
  uint64_t bytes_requested() const {
    return (*this)[Counter::upload_requested] + (*this)[Counter::download_requested];
  }
  uint64_t bytes_moved() const { return (*this)[Counter::uploaded] + (*this)[Counter::downloaded]; }
};

// This process's own figures.
const Counters& own_counters();

// From now on, also adds to the Counters in this file. False if it holds none.
bool share_counters(const char* path);

void count(Counter counter, uint64_t amount = 1);
void count(Bypass reason, uint64_t bytes);
void count(Need need, uint64_t fetched_bytes);

// This process holds so much more, or less.
void count_extra_memory(Side side, ptrdiff_t bytes);

// Keeps the run's first reason, for its report. False if another of its processes has given the same.
bool record_step_down(const char* reason);

}  // namespace gpuvm
