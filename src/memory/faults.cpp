#include "memory/faults.h"

#include <ucontext.h>

#include <tuple>

#include "device/transfer.h"
#include "memory/array_pins.h"
#include "memory/coherence.h"
#include "memory/mapping_budget.h"
#include "memory/registry.h"
#include "memory/release.h"
#include "memory/reserve.h"
#include "os/arena.h"
#include "os/fault_escape.h"
#include "os/settings.h"
#include "os/thread.h"
#include "os/workers.h"
#include "os/world.h"
#include "signals/early_threads.h"
#include "signals/postpone.h"
#include "signals/program_segv.h"
#include "signals/relay.h"
#include "signals/trapping.h"
#include "stats/call_site.h"

namespace gpuvm {
namespace {

// Belongs to the worker and to the thread that waits, which may leave to run a handler and never come back.
struct Request : Job {
  Range bytes;
  Access access = Access::read;
  Reach reach = Reach::ahead;
  uint64_t posted_ns = timing_enabled ? os::now_ns() : 0;
  SiteId site = SiteScope::current_site();
  bool opened = false;
  std::atomic<bool> is_served = false;
  std::atomic<unsigned> owners = 2;
  os::Semaphore woken;
};

void let_go(Request* request) {
  if (request && --request->owners == 0) os::destroy(request);
}

void answer(Request& request) {
  request.is_served = true;
  request.woken.post();
  let_go(&request);
}

// The request that this thread left for a handler. Asking again at each tick of a timer would use up the
// workers.
constinit thread_local Request* left_behind = nullptr;

struct Stream {
  Array* array = nullptr;
  uint64_t generation = 0;
  bool reads_ahead = false;
};

// With few mappings left, opening whole runs adds none.
Range affordable(const Array& array, Range pages) {
  pages = pages.clip(array.pages());
  if (pages.empty() || !mappings_are_short(array.bytes.size())) return pages;
  return array.runs.at(pages.begin).pages.hull(array.runs.at(pages.end - 1).pages);
}

// Given a place for them, it leaves the array's unfinished writers there instead of waiting.
Stream try_to_open(const Request& request, Fences* writers) {
  const Range bytes = request.bytes;
  const Access access = request.access;
  const LockedArray array(bytes);
  if (!array) return {};
  const auto is_closed = [&](Run run) { return run.protection() < protection_for(access); };
  const Range needed = array->runs.hull_where(bytes.outer(os::page_size()), is_closed);
  if (needed.empty()) return {};
  if (writers && !(*writers = array->unfinished_writers(needed)).empty()) return {};
  FaultPlan plan = request.reach == Reach::exact ? FaultPlan{needed.outer(block_bytes), {}}
                                                 : plan_fault(array->runs, array->faults, needed, access);
  if (!array->unfinished_writers(plan.now).empty()) plan.now = needed;
  plan.now = needed.hull(array->sites.touched_part(plan.now));
  ++array->costs.faults;
  if (!plan.later.is_over()) pin_for_scan(*array, plan.later.rest());
  to_host(*array, affordable(*array, plan.now), access);
  if (std::exchange(array->faults.generation, array->generation) != array->generation) array->faults.scans = {};
  return {&*array, array->generation, array->faults.scans.add(plan.later, access)};
}

// Waits with the array unlocked, since a writer may be waiting for a thread that is about to use the array.
// But a thread that keeps adding writers must not starve the fault.
Stream open_needed(const Request& request) {
  constexpr unsigned patience = 8;
  for (unsigned round = 0;; ++round) {
    Fences writers;
    const Stream stream = try_to_open(request, round < patience ? &writers : nullptr);
    if (writers.empty()) return stream;
    const SiteScope scope(Work::wait, request.site);
    std::ignore = wait_for_all(writers);  // the fetch reports a failure
  }
}

void read_ahead(Stream stream) {
  if (!stream.reads_ahead) return;
  leave_callers_processor();
  for (;;) {
    while (stream.array->waiters) os::yield();
    const LockedArray array(stream.array);
    if (array->generation != stream.generation) return;
    const auto [pages, access] = array->faults.scans.next();
    if (pages.empty()) return;
    if (array->unfinished_writers(pages).empty() &&
        !try_to_host(*array, affordable(*array, array->sites.touched_part(pages)), access, Demand::wanted)) {
      array->faults.scans = {};
      return;
    }
  }
}

void serve(Job& job) {
  auto& request = static_cast<Request&>(job);
  const FetchFor cause(Need::host);
  const uint64_t copying_before = copying_ns_of_this_thread();
  const Stream stream = open_needed(request);
  if (request.posted_ns)
    count(Counter::fault_ns, os::now_ns() - request.posted_ns - (copying_ns_of_this_thread() - copying_before));
  request.opened = stream.array;
  // The room that a spent reserve made will not last, and there is none for another time.
  if (stream.array && !has_reserve()) release(Range::everything());
  // Stopping the caller once it has gone on would interrupt its system calls, even in a program of one thread.
  const bool stops = settings.publisher == Publisher::stop;
  if (!stops) answer(request);
  read_ahead(stream);
  if (stops) answer(request);
}

// The caller holds one HandlersPostponed.
bool request_opening(Range bytes, Access access, Reach reach) {
  if (LockedArray::forbidden_because) os::die(LockedArray::forbidden_because);
  if (left_behind && left_behind->is_served) let_go(std::exchange(left_behind, nullptr));
  const bool resumes = left_behind && left_behind->bytes == bytes && left_behind->access == access;
  Request* request = resumes ? std::exchange(left_behind, nullptr) : os::create<Request>();
  {
    const postpone::Waking waking(request->woken);
    if (!resumes) {
      request->run = serve;
      request->bytes = bytes;
      request->access = access;
      request->reach = reach;
      if (postpone::Waking::handler_is_due()) request->woken.post();
      submit(*request, request->woken);
    }
    while (!request->is_served && !postpone::Waking::handler_is_due()) request->woken.wait();
  }
  const bool is_served = request->is_served;
  const bool again = !is_served || request->opened || resumes;
  let_go(is_served ? request : std::exchange(left_behind, request));
  return again;
}

// Opens the mask for the wait. A relay only ends the wait, and its handler runs once the fault has returned.
// A collector's handler with no relay runs here, since the worker may need a lock whose holder it has stopped.
// But a collector that finds a thread on its alternate stack scans from there.
os::SignalSet signals_while_waiting(const ucontext_t& context) {
  using Postponed = os::HandlersPostponed;
  constexpr os::SignalSet programs = os::real_time_signals | UINT32_MAX >> 1;
  const bool on_alternate =
      Range::of(context.uc_stack.ss_sp, context.uc_stack.ss_size).contains(address_of(&context));
  const os::SignalSet relayed = programs & ~(Postponed::unrelayed | Postponed::deliverable | collector_signals);
  return (relayed | (on_alternate ? 0 : Postponed::let_through.load())) & ~context.uc_sigmask.__val[0];
}

bool wait_in_fault(Address address, Access access, const ucontext_t& context) {
  const os::HandlersPostponed handlers_wait;
  const os::SignalSet open = signals_while_waiting(context);
  if (open) os::change_mask(SIG_UNBLOCK, open);
  const bool again = request_opening({address, address + 1}, access, Reach::ahead);
  if (open) os::change_mask(SIG_BLOCK, open);
  return again;
}

bool handle_fault(Address address, const ucontext_t& context) {
  constexpr greg_t was_write = 2;
  constexpr greg_t was_instruction_fetch = 16;
  const greg_t cause = context.uc_mcontext.gregs[REG_ERR];
  if (const auto entry = find_array({address, address + 1}); entry && !(cause & was_instruction_fetch)) {
    const Access access = cause & was_write ? Access::write : Access::read;
    LastSites& sites = entry->array->sites;
    if (sites.awaits_touch(address, access))
      sites.note_touch(address, access, find_stack_of_touch(os::Registers::of(context)));
    const SiteScope scope(Work::fault, sites.that_forbade(address, access));
    const bool again = wait_in_fault(address, access, context);
    count(Counter::faults);
    if (again) return true;
  }
  // Another thread may have opened the page since the fault. If none has opened any since this thread's last
  // try, the fault is the program's own.
  static constinit thread_local uint64_t openings_seen = 0;
  const uint64_t now = openings();
  return std::exchange(openings_seen, now) != now;
}

// Leaves errno alone, as nothing here goes through libc's system calls.
void on_segv(int, siginfo_t* info, void* context) {
  auto& interrupted = *static_cast<ucontext_t*>(context);
  if (os::escape_if_asked(*info, interrupted)) return;
  if (!on_driver_thread && !os::HandlersPostponed::active()) own_stack::provide(interrupted);
  if (os::stop_if_asked(*info) || early_threads::answer(*info, interrupted) ||
      postpone::take_reminder(*info, interrupted))
    return;
  if (info->si_code == SEGV_ACCERR && handle_fault(address_of(info->si_addr), interrupted)) return;
  program_segv::deliver(info, context);
}

}  // namespace

void catch_faults() {
  program_segv::stand_in_front(on_segv);
  os::can_escape_faults = true;
  if (own_stack::wanted && !trapping::is_prepared()) program_segv::call_early_threads();
}

void open_by_worker(LastSites& sites, Range bytes, Access access, Reach reach) {
  own_stack::run([&] {
    if (sites.awaits_touch(bytes.begin, access)) sites.note_touch(bytes.begin, access, stack_through(&bytes));
    const SiteScope scope(Work::settle, sites.that_forbade(bytes.begin, access));
    request_opening(bytes, access, reach);
  });
}

}  // namespace gpuvm
