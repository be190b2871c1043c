// One small self-checking program per behaviour:
//
//   CASE(downloads, are_deferred) {
//     const Words words = Device::open().produce(heap_words(4 * MiB), 1);
//     REQUIRE_IF_LAZY(Counters::now().downloaded, <, 64 * KiB);
//     REQUIRE(holds(words, 1));
//   }
//   CASE(callbacks, on_one_thread, .environment = "POCL_MAX_PTHREAD_COUNT=1") { ... }
//
// Each becomes one test, downloads.are_deferred/MODE, for each mode of its suite. The test runs it in a new
// process, and it passes by returning. `NAME_test --case downloads.are_deferred[/MODE]` runs it in place, with
// the environment as it is, for a debugger.
#pragma once

#include <vector>

#include "support/counters.h"
#include "support/device.h"
#include "support/harness/modes.h"

namespace support {

struct CaseOptions {
  Modes modes = mode::all;          // of its suite's; ~mode::auto_gpu if `auto` has nothing to defer
  const char* environment = "";     // NAME=value, with ';' between several
  const char* preload_before = "";  // a library for LD_PRELOAD, ahead of gpuvm's; a bare name in lib/ is found
  const char* preload_after = "";
  const char* says = "";    // must appear on stderr; under a device API's mode gpuvm may print no other line
  int dies_of = 0;          // the signal that must end the case
  bool calls_init = false;  // itself, in a suite whose set-up would call gpuvm_init
  bool needs_gpu = false;   // NVIDIA's; elsewhere the case is not registered
  int timeout_seconds = 60;
};

struct Case {
  Case(const char* group_name, const char* case_name, void (*function)(), CaseOptions case_options);

  const char* group;
  const char* name;
  void (*body)();
  CaseOptions options;
};

// A static one replaces the default, which is an unmodified OpenCL program with no set-up.
struct Suite {
  using SetUp = void (*)(const CaseOptions&);
  explicit Suite(Modes modes, SetUp set_up = nullptr);
};

const std::vector<const Case*>& all_cases();
Modes modes_of(const Case& entry);

// That of the running case.
const Mode& current_mode();

// Takes GROUP.NAME/MODE, or GROUP.NAME for the case's first mode, and returns an exit status.
extern "C" int run_case(const char* name);

}  // namespace support

#define CASE(group, name, ...)                                                                    \
  static void group##_##name();                                                                   \
  static const support::Case group##_##name##_case(#group, #name, group##_##name, {__VA_ARGS__}); \
  static void group##_##name()
