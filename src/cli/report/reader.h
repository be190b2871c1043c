// A Recording, read into values that can be trusted whatever a program wrote there.
#pragma once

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

struct Figures {
  uint64_t calls = 0, faults = 0;
  uint64_t upload_requested = 0, download_requested = 0, moved = 0, deferred = 0, round_trip = 0;
  uint64_t fetched_for_host = 0, fetched_at_exit = 0;
  uint64_t call_nanoseconds = 0, fault_nanoseconds = 0;
  std::map<Bypass, uint64_t> bypassed;

  uint64_t requested() const { return upload_requested + download_requested; }
  void add(const Figures& other);
};

struct RecordedSite {
  std::string call;  // empty for site 0
  std::vector<CodeAddress> stack;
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

Timeline read_timeline(const Recording& recording, uint64_t run_nanoseconds);

// Returns how many more events there were than the recording holds.
uint64_t read_events(const Recording& recording, const std::function<void(const RecordedEvent&)>& take);

}  // namespace gpuvm::cli
