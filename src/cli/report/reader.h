// A Recording, read into values that can be trusted whatever a program wrote there.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "stats/recording.h"

namespace gpuvm::cli {

struct CodeAddress {
  std::string module;  // empty if unknown
  uint64_t address;
};

struct ScriptLine {
  std::string file, function;
  int line;
};

// Each innermost first.
struct RecordedStack {
  std::vector<CodeAddress> native;
  std::vector<ScriptLine> script;
  bool is_main_threads = false;  // the script is
};

// Only those that are not 0.
template <class Reason>
using BytesBy = std::map<Reason, uint64_t>;

template <class Reason, class Sums>
BytesBy<Reason> bytes_by(const Sums& sums) {
  BytesBy<Reason> bytes;
  for (size_t index = 0; index < sums.size(); ++index)
    if (const uint64_t sum = sums[index]) bytes[static_cast<Reason>(index)] = sum;
  return bytes;
}

template <class Reason>
uint64_t total(const BytesBy<Reason>& bytes) {
  uint64_t sum = 0;
  for (const auto& entry : bytes) sum += entry.second;
  return sum;
}

inline uint64_t excess(uint64_t value, uint64_t limit) { return value - std::min(value, limit); }

inline double share_of(uint64_t part, uint64_t whole) {
  return whole ? static_cast<double>(std::min(part, whole)) / static_cast<double>(whole) : 0;
}

struct Figures {
  uint64_t calls = 0, faults = 0, maps = 0, mapped = 0;
  uint64_t upload_requested = 0, download_requested = 0, moved = 0, deferred = 0, round_trip = 0;
  uint64_t direct = 0, pinned = 0, device_copied = 0, into_fresh_pages = 0, in_background = 0;
  uint64_t call_nanoseconds = 0, fault_nanoseconds = 0, wait_nanoseconds = 0;
  uint64_t held_up_nanoseconds = 0, calls_behind_kernels = 0, nanoseconds_behind_kernels = 0;
  BytesBy<Bypass> bypassed;
  BytesBy<Need> fetched, sent_again;
  std::map<StackId, uint64_t> touches, touches_by_writes;  // the votes for each
  StackId protection_ended_at = 0;

  uint64_t requested() const { return upload_requested + download_requested; }
  void add(const Figures& other);
};

struct RecordedSite {
  std::string call;  // empty for site 0
  StackId stack;
  Figures figures;
};

struct Timeline {
  uint64_t slice_nanoseconds;
  std::vector<uint64_t> requested, moved, faults;
};

struct RecordedEvent {
  Work work;
  SiteId site;
  uint32_t process, thread;
  uint64_t begin, duration, requested, moved;
};

// Those at which anything was counted.
std::map<SiteId, RecordedSite> read_sites(const Recording& recording);

RecordedStack read_stack(const Recording& recording, StackId id);

Timeline read_timeline(const Recording& recording, uint64_t run_nanoseconds);

// Returns how many more events there were than the recording holds.
uint64_t read_events(const Recording& recording, const std::function<void(const RecordedEvent&)>& take);

}  // namespace gpuvm::cli
