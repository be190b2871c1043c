#include "engine/device_lock.h"

#include "memory/lifecycle.h"
#include "os/semaphore.h"

namespace gpuvm::preload {
namespace {

constinit os::Futex admitted = 0;
constinit os::Futex ending_contexts = 0;
constinit std::atomic<unsigned> unset_user_events = 0;

void leave() {
  if (--admitted == 0 && (ending_contexts || unset_user_events)) os::wake(admitted);
}

void wait_for_zero(os::Futex& word) {
  while (const uint32_t seen = in_forked_child() ? 0 : word.load()) os::sleep_while(word, seen);
}

}  // namespace

DevicesInUse::DevicesInUse(bool for_deferral) : holds_(false) {
  const auto refused = [&] { return in_forked_child() || (for_deferral && unset_user_events); };
  while (!holds_ && !refused()) {
    wait_for_zero(ending_contexts);
    ++admitted;
    holds_ = !ending_contexts && !refused();
    if (!holds_) leave();
  }
}

DevicesInUse::~DevicesInUse() {
  if (holds_) leave();
}

DevicesLocked::DevicesLocked() {
  ++ending_contexts;
  wait_for_zero(admitted);
}

DevicesLocked::~DevicesLocked() {
  if (--ending_contexts == 0) os::wake(ending_contexts);
}

void before_user_event() {
  ++unset_user_events;
  wait_for_zero(admitted);
}

void after_user_event() { --unset_user_events; }

bool any_user_event_unset() { return unset_user_events; }

}  // namespace gpuvm::preload
