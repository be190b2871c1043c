#include "engine/device_lock.h"

#include "os/process.h"
#include "os/semaphore.h"

namespace gpuvm::engine {
namespace {

constinit os::Futex users = 0;
constinit os::Futex lockers = 0;
constinit std::atomic<unsigned> unset_user_events = 0, callbacks_due = 0;

void leave() {
  if (--users == 0 && (lockers || work_may_wait_for_program())) os::wake(users);
}

void wait_for_zero(os::Futex& word) {
  while (const uint32_t seen = in_forked_child ? 0 : word.load()) os::sleep_while(word, seen);
}

}  // namespace

DevicesInUse::DevicesInUse(bool for_deferral) : holds_(false) {
  const auto refused = [&] { return in_forked_child || (for_deferral && unset_user_events); };
  while (!holds_ && !refused()) {
    wait_for_zero(lockers);
    ++users;
    holds_ = !lockers && !refused();
    if (!holds_) leave();
  }
}

DevicesInUse::~DevicesInUse() {
  if (holds_) leave();
}

void await_device_users() {
  ++lockers;
  wait_for_zero(users);
  if (--lockers == 0) os::wake(lockers);
}

void before_user_event() {
  ++unset_user_events;
  wait_for_zero(users);
}

void after_user_event() { --unset_user_events; }

void announce_callback() {
  ++callbacks_due;
  wait_for_zero(users);
}

void retire_callback() { --callbacks_due; }

bool any_callback_due() { return callbacks_due; }

bool work_may_wait_for_program() { return unset_user_events || callbacks_due; }

}  // namespace gpuvm::engine
