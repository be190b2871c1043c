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

// An index into Recording::stacks. Stack 0 is empty.
using StackId = uint16_t;

// `settle` stands for a fault, before a system call or a driver uses the bytes. `wait` is the part of either
// that goes by until a kernel is over.
enum class Work : uint8_t { none, call, fault, fetch, settle, wait, count };

struct Recording {
  static constexpr uint64_t current_format = 0x6770'7576'6d4a'0002;
  static constexpr const char* variable = "GPUVM_RECORDING";
  using Sum = std::atomic<uint64_t>;

  // An executable, a library or a script.
  struct Module {
    std::atomic<uint64_t> key;
    std::array<char, 1016> path;
  };

  struct ScriptFunction {
    std::atomic<uint64_t> key;
    uint32_t module;
    std::array<char, 116> name;
  };

  // A return address, in a form that means the same in every process.
  struct Frame {
    uint32_t module;   // an index into `modules`; 0 if unknown
    uint32_t address;  // as the module's file counts; 0 ends the stack
  };

  struct ScriptFrame {
    uint32_t function;  // an index into `functions`
    uint32_t line;      // 0 ends the stack
  };

  // Each innermost first. Where Python has frames, the native ones end at its interpreter.
  struct Frames {
    std::array<Frame, 24> native;
    std::array<ScriptFrame, 96> script;
    uint32_t is_main_threads;  // the script is, as this thread has none
  };

  struct Stack {
    std::atomic<uint64_t> key;
    Frames frames;
  };

  // One of the places from which the host first touched a site's data.
  struct Touch {
    std::atomic<StackId> stack;
    Sum votes, votes_by_writes;
  };

  struct Site {
    std::atomic<uint64_t> key;
    std::array<char, 38> call;
    StackId stack;
    std::array<Sum, static_cast<size_t>(Counter::count)> counters;
    std::array<Sum, static_cast<size_t>(Bypass::count)> bypassed_bytes;
    std::array<Sum, static_cast<size_t>(Work::count)> nanoseconds;
    std::array<Sum, static_cast<size_t>(Need::count)> fetched_for;
    std::array<Sum, static_cast<size_t>(Need::count)> sent_again_for;  // what the device had until then
    Sum deferred_bytes;    // of those asked for, left to move only if someone needs them
    Sum round_trip_bytes;  // of those, where an upload directly followed a download of the same array
    // How long the program was held up, without what other sites were charged meanwhile. Calls that may have
    // waited for a kernel are kept apart.
    Sum held_up_nanoseconds, calls_behind_kernels, nanoseconds_behind_kernels;
    std::atomic<StackId> protection_ended_at;
    std::array<Touch, 8> touches;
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
  std::array<Module, 2048> modules;
  std::array<ScriptFunction, 8192> functions;
  std::array<Stack, 8192> stacks;
  std::array<Site, 4096> sites;
  std::array<Level, 64 - first_slice_bits - level_bits + 1> timeline;
  std::array<Event, 500'000> events;
};

}  // namespace gpuvm
