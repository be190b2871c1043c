#include "hooks/callback_thread.h"

#include "device/transfer.h"
#include "memory/faults.h"
#include "memory/lifecycle.h"
#include "os/settings.h"
#include "os/tasks.h"
#include "os/thread.h"

namespace gpuvm::hooks {
namespace {

constinit os::Mutex mutex(os::Rank::scheduler);
constinit Callback* first = nullptr;
constinit Callback* last = nullptr;
constinit os::Semaphore posted;
constinit std::atomic<bool> started = false;
constinit std::atomic<pid_t> callback_thread = 0;

// Blocking SIGSEGV keeps one that was sent pending for the program, but makes a callback's own fault fatal.
// So it is blocked only until a thread that could have run a callback is seen to take it.
constinit std::atomic<bool> takes_segv = false;

// Callbacks are numbered in the order in which they run.
constinit uint32_t last_posted = 0;
constinit os::Futex last_finished = 0;
constinit std::atomic<uint32_t> last_left_behind = 0;
constinit std::atomic<uint64_t> catch_up_until = 0;
constinit thread_local bool on_callback_thread = false;

bool has_finished(uint32_t number, uint32_t latest) { return static_cast<int32_t>(latest - number) >= 0; }

// Waits for the callback with this number while `patient` holds. Whether it has finished.
template <class Patient>
bool wait_for_callback(uint32_t number, Patient patient) {
  constexpr timespec slice{0, 200'000};
  for (uint32_t latest = last_finished; !has_finished(number, latest); latest = last_finished) {
    if (!patient()) return false;
    os::sleep_while(last_finished, latest, &slice);
  }
  return true;
}

void let_go(Callback& callback) {
  if (--callback.owners == 0) callback.destroy(callback);
}

uint32_t enqueue(Callback& callback) {
  const os::Locked locked(mutex);
  (first ? last->next : first) = &callback;
  last = &callback;
  return ++last_posted;
}

Callback* take_next() {
  const os::Locked locked(mutex);
  return first ? std::exchange(first, first->next) : nullptr;
}

void note_segv_mask() {
  if (!takes_segv && !(os::change_mask(SIG_BLOCK, 0) & os::stand_in_bit)) takes_segv = true;
}

void serve(os::Thread&) {
  const DriverScope runs_the_program(false);
  on_callback_thread = true;
  callback_thread = os::thread_id();
  for (;; posted.wait()) {
    while (Callback* callback = take_next()) {
      if (takes_segv) os::change_mask(SIG_UNBLOCK, os::stand_in_bit);
      callback->run(*callback);
      ++last_finished;
      os::wake(last_finished);
      let_go(*callback);
    }
  }
}

}  // namespace

bool start_callback_thread() {
  if (settings.policy == Policy::off || in_forked_child) return false;
  note_segv_mask();
  if (started) return true;
  static constinit os::Thread thread{"gpuvm callbacks", serve};
  const os::Locked locked(setup_mutex);
  if (!started) started = start_runtime() && os::start(thread);
  return started;
}

void relay(Callback& callback) {
  if (in_program_call || in_forked_child) {
    const DriverScope back_in_program(false);
    in_program_call = false;
    callback.run(callback);
    callback.destroy(callback);
    in_program_call = !in_forked_child;
    return;
  }
  // A callback that sleeps, or spins for very long, may need a lock that the driver holds around it.
  constexpr uint64_t patience_ns = 100'000'000;
  unsigned renewals = 100;
  uint64_t deadline = os::now_ns() + patience_ns;
  note_segv_mask();
  const uint32_t number = enqueue(callback);
  posted.post();
  bool timed_out = false;
  const auto patient = [&] {
    if (threads_waiting_for_devices()) return false;
    if (os::now_ns() < deadline) return true;
    deadline = os::now_ns() + patience_ns;
    const uint64_t answered = requests_answered();
    const bool is_its_turn = last_finished + 1 == number;
    if (renewals-- > 0 && is_its_turn && (!callback_thread || os::task_state(callback_thread).awake))
      return true;
    // A sleep that may have been a fault's is not the callback's own.
    timed_out = requests_posted() == answered;
    return false;
  };
  if (!wait_for_callback(number, patient) && !timed_out) {
    const os::Locked locked(mutex);
    last_left_behind = last_posted;
    catch_up_until = deadline + 20 * patience_ns;
  }
  let_go(callback);
}

// Not for ever: with another driver, a callback may rightly wait for the thread that comes here.
void catch_up_on_callbacks() {
  if (!on_callback_thread && !in_forked_child)
    wait_for_callback(last_left_behind, [] { return os::now_ns() < catch_up_until; });
}

}  // namespace gpuvm::hooks
