#include "guard/raw_calls.h"

#include "guard/real_mask.h"
#include "guard/traps.h"
#include "guard/uring/rings.h"
#include "memory/lifecycle.h"
#include "memory/provenance.h"
#include "memory/step_down.h"
#include "os/instructions.h"
#include "os/mappings.h"
#include "os/thread.h"
#include "signals/own_stack.h"
#include "signals/program_segv.h"
#include "signals/relay.h"
#include "signals/trapping.h"

namespace gpuvm::guard {
namespace {

constinit std::atomic<const char*> no_dispatch = nullptr;

// libc, the loader, Linux's own library, gpuvm and the drivers.
bool is_trusted(const os::Object& object) {
  constexpr const char* marks[] = {"__libc_early_init",
                                   "_rtld_global",
                                   "__vdso_clock_gettime",
                                   "gpuvm_library_exists",
                                   "clGetExtensionFunctionAddress",
                                   "cuInit"};
  return std::ranges::any_of(marks, [&](const char* mark) { return object.symbols().find(mark); });
}

void adopt_handlers() {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (program_segv::is_in_front(signal)) {
      program_segv::stay_in_front(signal);
    } else if (os::Action action = os::change_action(signal); action.is_function() && !is_reserved(signal)) {
      void* const handler = reinterpret_cast<void*>(action.handler);
      void* const relay = relay_for(signal, handler);
      if (relay == handler) continue;
      action.handler = reinterpret_cast<void (*)(int)>(relay);
      // Another thread may have set a newer one.
      if (const os::Action replaced = os::change_action(signal, &action);
          reinterpret_cast<void*>(replaced.handler) != handler)
        os::change_action(signal, &replaced);
    }
  }
}

// What a guard saw mapped may have been replaced or protected since. Nothing is protected by gpuvm.
void adopt_mappings() {
  os::for_each_mapping(os::File(os::maps_path), [](const os::Mapping& mapping) {
    const bool is_plain = mapping.protection == os::Protection::read_write;
    // Libraries have many, and the search for a heap block takes long.
    const bool may_be_library = mapping.inode && !is_anonymous(os::page_at(mapping.pages.begin));
    if (((is_plain || may_be_library) && !mapping.shared) || !is_recorded(mapping.pages)) return;
    if (mapping.shared)
      record_foreign(mapping.pages, true);
    else
      record_restricted(mapping.pages);
  });
}

bool start_trapping() {
  // libc would put that mask back by itself.
  if (trapping::has_linked_fibres && trapping::has_blocked_sigsys) {
    step_down(Level::staged, "a fibre may return to a context that blocks SIGSYS",
              "Leave that signal unblocked.");
    return false;
  }
  program_segv::stand_in_front_of_sigsys(on_trap);
  trapping::start();
  return true;
}

// See catch_up_on_calls.
bool catch_up() {
  if (!trapping::is_prepared()) return find_rings(), true;
  if (!trapping::is_on() && !start_trapping()) return false;
  adopt_handlers();
  trapping::arm();
  const pid_t missing = trapping::is_armed ? program_segv::call_early_threads() : 0;
  if (trapping::has_met_conflict) return step_down_for(segv_mask::stand_in_for(SIGSYS)), false;
  if (!trapping::is_armed) {
    step_down(Level::staged, "Linux refuses to trap the program's system calls", "Allow it to use prctl.");
    return false;
  }
  if (missing) {
    static constinit Notice notice;
    notice.say(os::Text("thread ", missing, " blocks every signal, or cannot be interrupted just now").c_str(),
               "No copy is removed while it does", "Start that thread after the first large transfer.");
    return false;
  }
  adopt_handlers();
  adopt_mappings();
  find_rings();
  return true;
}

}  // namespace

void prepare_for_raw_calls() {
  if (catch_up_on_calls) return;
  // ThreadSanitizer's own calls would be trapped, and it runs handlers when it sees fit.
  if (own_stack::possible && level < Level::staged) no_dispatch = trapping::prepare();
  catch_up_on_calls = catch_up;
  ++unseen_spells;
  look_for_raw_calls();
}

bool raw_calls_go_unseen() { return no_dispatch && level < Level::staged; }

void look_for_raw_calls() {
  static constinit std::atomic<uint64_t> loads_seen = 0;
  if (!raw_calls_go_unseen()) return;
  os::Text culprit;
  if (has_other_namespaces) culprit = os::Text("a second copy of libc");
  loads_seen = os::for_each_object_since(loads_seen, [&](const os::Object& object) {
    if (!*culprit.c_str() && !DriverScope::active() && !is_trusted(object) && os::makes_system_calls(object))
      culprit = os::Text(object.is_library() ? object.name : "the program");
  });
  if (*culprit.c_str())
    step_down(Level::staged,
              os::Text(culprit.c_str(), " makes system calls without libc, and ", no_dispatch.load()).c_str(),
              "Run it on Linux 5.11 or later, outside debuggers and sandboxes.");
}

}  // namespace gpuvm::guard
