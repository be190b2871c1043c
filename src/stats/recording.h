// What `gpuvm run --report` and `--trace` need beyond the Counters: the same counters for each call site, and
// when things happened. It is one file of a fixed size that all processes of a run map and fill without locks,
// so it is bounded and survives crashes. The tool must trust none of it: a program can write there too.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "stats/counter_ids.h"

namespace gpuvm {

// An index into Recording::sites. Site 0 takes whatever belongs to no other, or finds no room.
using SiteId = uint16_t;

enum class Work : uint8_t { none, call, fault, fetch, count };

// Why bytes were fetched. After any other reason, gpuvm no longer sees whether the host reads them.
enum class Need : uint8_t { other, host, exit, count };

struct Recording {
  static constexpr uint64_t current_format = 0x6770'7576'6d4a'0001;
  static constexpr const char* variable = "GPUVM_RECORDING";
  using Sum = std::atomic<uint64_t>;

  struct Module {
    std::atomic<uint64_t> key;
    std::array<char, 1016> path;
  };

  // A return address, in a form that means the same in every process.
  struct Frame {
    uint32_t module;   // an index into `modules`; 0 if unknown
    uint32_t address;  // as the module's file counts; 0 ends the stack
  };
  using Stack = std::array<Frame, 24>;  // innermost first

  struct Site {
    std::atomic<uint64_t> key;
    std::array<char, 40> call;
    Stack stack;
    std::array<Sum, static_cast<size_t>(Counter::count)> counters;
    std::array<Sum, static_cast<size_t>(Bypass::count)> bypassed_bytes;
    std::array<Sum, static_cast<size_t>(Work::count)> nanoseconds;
    std::array<Sum, static_cast<size_t>(Need::count)> downloaded_for;
    Sum deferred_bytes;    // of those asked for, left to move only if someone needs them
    Sum round_trip_bytes;  // of those, where an upload directly followed a download of the same array
  };

  struct Slice {
    Sum requested, moved, faults;
  };

  // Each level covers the run from its start, in slices twice as long as the level before. A moment is counted
  // in the first level that reaches it, so runs of any length fit and the reader picks the scale.
  static constexpr unsigned first_slice_bits = 14, level_bits = 8;
  using Level = std::array<Slice, size_t{1} << level_bits>;

  struct Event {
    std::atomic<Work> work;  // set last
    SiteId site;
    uint32_t process, thread;
    uint64_t begin, end;  // nanoseconds since the start
    uint64_t requested, moved;
  };

  uint64_t format;
  uint64_t start;  // by os::now_ns()
  uint64_t wants_events;
  Sum event_count;  // goes on counting when `events` is full
  std::array<Module, 1024> modules;
  std::array<Site, 4096> sites;
  std::array<Level, 64 - first_slice_bits - level_bits + 1> timeline;
  std::array<Event, 500'000> events;
};

}  // namespace gpuvm
