#include "os/world.h"

#include <unistd.h>

#include "os/pages.h"
#include "os/tasks.h"
#include "os/thread.h"
#include "os/vector.h"

namespace gpuvm::os {
namespace {

struct Target {
  pid_t thread;
  // Odd: the thread is asked to stop. Even: the semaphore that it sleeps on, or 0 outside a round.
  std::atomic<uintptr_t> state;
};

struct Exempt {
  pid_t thread;
  uint64_t start_time;  // 0 for a thread that says when it ends
};

constexpr size_t max_targets = 64 * KiB;
constexpr uint64_t patience_ns = 100'000, repeat_after_ns = 50'000'000;
constexpr uint64_t patience_with_libc_ns = 2'000'000'000;  // a raw system call can imitate libc's mask

constinit Mutex mutex(Rank::world);
constinit std::atomic<unsigned> bars = 0;
constinit Target* targets = nullptr;
constinit std::atomic<size_t> target_count = 0;
constinit NeverDestroyed<Vector<Exempt>> exempt;

uintptr_t asked(pid_t thread) { return static_cast<uintptr_t>(thread) * 2 + 1; }

bool is_exempt(pid_t thread) {
  return exempt->find_if([&](const Exempt& entry) {
    return entry.thread == thread && (!entry.start_time || entry.start_time == task_state(thread).start_time);
  });
}

void send_request(pid_t thread) {
  siginfo_t info{};
  info.si_signo = SIGSEGV;
  info.si_code = SI_QUEUE;
  info.si_value.sival_ptr = &targets;
  sys(SYS_rt_tgsigqueueinfo, getpid(), thread, SIGSEGV, &info);
}

bool ask(pid_t thread) {
  if (target_count == max_targets) return false;
  Target& target = targets[target_count];
  target.thread = thread;
  target.state = asked(thread);
  ++target_count;
  send_request(thread);
  return true;
}

// A thread that blocks SIGSEGV, or that Linux holds, is as good as stopped: it meets the signal before it
// can touch a protected page and live. But inside libc it may be about to start a thread, which no listing
// would then have shown.
void await(const Target& target, uint64_t asked_at) {
  for (uint64_t sent_at = now_ns(); target.state == asked(target.thread); yield()) {
    if (now_ns() - asked_at < patience_ns) continue;
    const TaskState state = task_state(target.thread);
    const bool may_start_thread = state.busy_in_libc && now_ns() - asked_at < patience_with_libc_ns;
    if (state.ended || ((state.blocks_segv || state.uninterruptible) && !may_start_thread)) return;
    // The request is lost if it became one with the signal of a timer that is then deleted.
    if (now_ns() - sent_at >= repeat_after_ns) send_request(target.thread), sent_at = now_ns();
  }
}

// Not for ever: a handler may have interrupted the thread that set one, and be waiting for this round.
bool outwait_bars() {
  constexpr uint64_t patience_with_bars_ns = 1'000'000'000;
  for (const uint64_t start = now_ns(); bars && now_ns() - start < patience_with_bars_ns;) pause_after(0);
  return !bars;
}

// Goes round until a listing shows nobody new, since running threads start others.
bool stop_all() {
  if (!targets) targets = static_cast<Target*>(map(max_targets * sizeof(Target)));
  if (!targets) return false;
  const pid_t self = thread_id();
  for (size_t awaited = 0;;) {
    bool all_asked = true;
    const bool listed = for_each_thread([&](pid_t thread) {
      const auto is_it = [&](const Target& target) { return target.thread == thread; };
      if (thread != self && std::none_of(targets, targets + awaited, is_it) && !is_exempt(thread))
        all_asked &= ask(thread);
    });
    if (!listed || !all_asked) return false;
    if (awaited == target_count) return true;
    for (const uint64_t asked_at = now_ns(); awaited < target_count; ++awaited)
      await(targets[awaited], asked_at);
  }
}

}  // namespace

StoppedWorld::StoppedWorld()
    : locked_(mutex),
      mask_before_(change_mask(SIG_BLOCK, HandlersPostponed::let_through)),
      holds_(outwait_bars() && stop_all()) {}

StoppedWorld::~StoppedWorld() {
  for (Target& target : std::span(targets, target_count.exchange(0)))
    if (const uintptr_t state = target.state.exchange(0); state % 2 == 0)
      reinterpret_cast<Semaphore*>(state)->post();
  change_mask(SIG_SETMASK, mask_before_);
}

StoppingBarred::StoppingBarred() {
  const Locked no_round_is_on(mutex);
  ++bars;
}

StoppingBarred::~StoppingBarred() { --bars; }

void never_stop(pid_t thread) {
  const TaskState state = task_state(thread);
  const Locked locked(mutex);
  if (state.start_time) exempt->push_back({thread, state.start_time});
}

void never_stop_me() {
  const Locked locked(mutex);
  exempt->push_back({thread_id(), 0});
}

void end_exemption() {
  const pid_t self = thread_id();
  const Locked locked(mutex);
  exempt->erase_if([&](const Exempt& entry) { return entry.thread == self; });
}

bool stop_if_asked(const siginfo_t& info) {
  if (const size_t count = target_count) {
    const uintptr_t request = asked(thread_id());
    Semaphore resumed;
    for (Target& target : std::span(targets, count))
      if (uintptr_t seen = request;
          target.state == request && target.state.compare_exchange_strong(seen, address_of(&resumed)))
        resumed.wait();
  }
  return info.si_code == SI_QUEUE && info.si_value.sival_ptr == &targets;
}

}  // namespace gpuvm::os
