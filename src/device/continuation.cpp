// One worker polls the fences, and only while an continuation waits. The drivers' callbacks would not do:
// CUDA's may not call CUDA, hold up their stream and skip failed work.
#include "device/continuation.h"

#include "os/thread.h"

namespace gpuvm {
namespace {

constexpr uint64_t shortest_pause_ns = 10'000;
constexpr uint64_t longest_pause_ns = 1'000'000;

constinit os::Mutex mutex(os::Rank::pending);
constinit os::NeverDestroyed<os::Vector<Continuation*>> arrivals;
constinit bool watching = false;
constinit Job watcher;
constinit os::Futex news = 0;  // changes when an continuation arrives or ends

void tell_watcher() {
  ++news;
  os::wake(news);
}

// False, and the watch is over, if no continuation is left.
bool take_arrivals(os::Vector<Continuation*>& continuations) {
  const os::Locked locked(mutex);
  for (Continuation* continuation : *arrivals) continuations.push_back(continuation);
  arrivals->clear();
  return watching = !continuations.empty();
}

void pause_for(uint64_t ns, uint32_t news_seen) {
  constexpr uint64_t second = 1'000'000'000;
  const timespec timeout{static_cast<time_t>(ns / second), static_cast<long>(ns % second)};
  os::sleep_while(news, news_seen, &timeout);
}

}  // namespace

FenceRef Continuation::start(Fences after) {
  FenceRef fence(this);
  self_ = fence;
  after_ = std::move(after);
  run = [](Job& job) { static_cast<Continuation&>(job).finish(); };
  if (is_ready()) {
    dispatch(*this);
    return fence;
  }
  const os::Locked locked(mutex);
  arrivals->push_back(this);
  tell_watcher();
  if (!std::exchange(watching, true)) {
    watcher.run = watch;
    dispatch(watcher);
  }
  return fence;
}

void Continuation::watch(Job&) {
  os::Vector<Continuation*> continuations;
  uint64_t quiet_since = os::now_ns();
  for (uint32_t seen = news; take_arrivals(continuations); seen = news) {
    const uint64_t start = os::now_ns();
    continuations.erase_if([](Continuation* continuation) {
      const bool ready = continuation->is_ready();
      if (ready) dispatch(*continuation);
      return ready;
    });
    // Adds at most a sixteenth to a wait, and never takes more than a fifth of a processor.
    const uint64_t patience = std::clamp((start - quiet_since) / 16, shortest_pause_ns, longest_pause_ns);
    if (!continuations.empty()) pause_for(std::max(patience, 4 * (os::now_ns() - start)), seen);
    if (news != seen) quiet_since = os::now_ns();
  }
}

bool Continuation::is_ready() {
  for (; !after_.empty(); after_.pop_back()) {
    if (after_.back().is_done()) continue;
    if (!after_.back().has_failed()) return false;
    fences_succeeded_ = false;
  }
  return true;
}

void Continuation::finish() {
  const FenceRef last_use = std::move(self_);
  state_ = perform(fences_succeeded_) ? done : failed;
  os::wake(state_);
  tell_watcher();
}

bool Continuation::wait() {
  while (state_ == waiting) os::sleep_while(state_, waiting);
  return is_done();
}

}  // namespace gpuvm
