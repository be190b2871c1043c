#include "memory/step_down.h"

#include "memory/pins.h"
#include "memory/release.h"
#include "os/settings.h"
#include "signals/own_stack.h"
#include "signals/trapping.h"
#include "stats/counters.h"

namespace gpuvm {
namespace {

// A step from before the first use.
struct EarlyStep {
  os::Text cause;
  const char* advice = nullptr;
};
constinit std::array<EarlyStep, 4> early_steps;

const char* loss_at(Level reached) {
  switch (reached) {
    case Level::lazy:
    case Level::pinned: return "No copy is removed from now on; large ones go through pinned memory";
    case Level::staged: return "No copy is removed from now on, and no array pinned; large ones are staged";
    case Level::untouched: break;
  }
  return "The driver makes every copy from now on";
}

bool is_talkative() { return !settings.quiet && settings.policy != Policy::off && !in_forked_child; }

[[gnu::noinline]] void announce(Level reached, const char* cause, const char* advice) {
  if (record_step_down(cause) && is_talkative())
    os::say("stopped protecting memory: ", cause, ". ", loss_at(reached), ". ", advice);
}

}  // namespace

void step_down(Level to, const char* cause, const char* advice) {
  Level before = level;
  while (before < to && !level.compare_exchange_weak(before, to)) {
  }
  if (before < to && runtime_in_use)
    own_stack::run([&] { announce(to, cause, advice); });
  else if (before < to)
    early_steps[static_cast<size_t>(to)] = {os::Text(cause), advice};
  // Another thread may have been first, and not be done.
  release(Range::everything());
  retire_all_pins();
  if (to < Level::staged) return;
  trapping::stop();
  if (!own_stack::bytes.contains(address_of(__builtin_frame_address(0)))) own_stack::give_back();
}

void Notice::say(const char* cause, const char* loss, const char* advice) {
  if (runtime_in_use && level == Level::lazy && is_talkative() && !is_said_.exchange(true))
    own_stack::run([&] { os::say(cause, ". ", loss, ". ", advice); });
}

void note_first_use() {
  if (runtime_in_use.exchange(true)) return;
  const Level reached = level;
  if (const EarlyStep& step = early_steps[static_cast<size_t>(reached)]; step.advice)
    announce(reached, step.cause.c_str(), step.advice);
}

}  // namespace gpuvm
