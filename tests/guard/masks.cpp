// Every way to block SIGSEGV: results stay readable, and the program sees the mask that it asked for.
#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <atomic>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "guard/fixtures.h"
#include "support/process.h"

using namespace support;

namespace {

Words result;
std::atomic<int> calls;

void read_while_blocked() {
  REQUIRE(is_blocked(SIGSEGV) && holds(result, 1));
  ++calls;
}

void handle_while_blocked(int, siginfo_t*, void*) { read_while_blocked(); }

sigset_t all_but(int signal) {
  sigset_t set = all_signals();
  sigdelset(&set, signal);
  return set;
}

void raise_while_blocked(int (*send)()) {
  calls = 0;
  change_mask(SIG_BLOCK, only(SIGSEGV));
  sigset_t pending;
  REQUIRE(send() == 0 && calls == 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGSEGV));
  change_mask(SIG_UNBLOCK, only(SIGSEGV));
  REQUIRE(calls == 1);
}

// The gate keeps the event open, or the callback would run on this thread.
void run_as_callback(const Scene& scene, void (*body)()) {
  static int over;
  cl_event gate = clCreateUserEvent(scene.context, nullptr);
  const auto callback = [](cl_event, cl_int, void* function) {
    reinterpret_cast<decltype(body)>(function)();
    raise_flag(over);
  };
  REQUIRE_CL(clSetEventCallback(scene.start_stir(scene.data, {gate}), CL_COMPLETE, callback,
                                reinterpret_cast<void*>(body)));
  REQUIRE_CL(clSetUserEventStatus(gate, CL_COMPLETE));
  REQUIRE_CL(clFinish(scene.queue));
  await_flag(over);
}

void require_segv_still_pending() {
  usleep(20'000);  // time for another thread to take it
  const sigset_t segv = only(SIGSEGV);
  int signal = 0;
  REQUIRE(sigwait(&segv, &signal) == 0 && signal == SIGSEGV);
}

}  // namespace

CASE(masks, set_under_every_name) {
  const Scene scene;
  static const sigset_t all = all_signals();
  for (void (*block)() : std::initializer_list<void (*)()>{
           [] { sigprocmask(SIG_SETMASK, &all, nullptr); }, [] { pthread_sigmask(SIG_BLOCK, &all, nullptr); },
           [] { syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, nullptr, 8); }, [] { sighold(SIGSEGV); },
           [] { sigblock(1 << (SIGSEGV - 1)); }, [] { sigsetmask(-1); }, [] { sigset(SIGSEGV, SIG_HOLD); }}) {
    result = scene.defer(1);
    block();
    read_while_blocked();
    REQUIRE((siggetmask() >> (SIGSEGV - 1) & 1) && sigrelse(SIGSEGV) == 0 && !is_blocked(SIGSEGV));
    sigsetmask(0);
  }
}

CASE(masks, read_back_exactly, .modes = ~mode::auto_gpu) {
  for (const sigset_t& wanted : {all_signals(), all_but(SIGSEGV), only(SIGSEGV), only(SIGUSR1)}) {
    change_mask(SIG_SETMASK, wanted);
    for (int signal = 1; signal <= SIGRTMAX; ++signal)
      if (signal != SIGKILL && signal != SIGSTOP)
        REQUIRE_THAT(is_blocked(signal), ==, sigismember(&wanted, signal));
  }
}

CASE(masks, set_before_opencl_and_inherited_by_threads) {
  change_mask(SIG_BLOCK, all_signals());
  int ready = 0;
  std::thread older([&] {
    await_flag(ready);
    read_while_blocked();
  });
  const Scene scene;
  result = scene.defer(1);
  raise_flag(ready);
  older.join();
  scene.defer(1);
  std::thread(read_while_blocked).join();
}

CASE(masks, set_in_thread_attributes) {
  result = Scene().defer(1);
  pthread_attr_t attributes;
  pthread_t thread;
  sigset_t mask = all_signals();
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setsigmask_np(&attributes, &mask) == 0);
  REQUIRE(pthread_attr_getsigmask_np(&attributes, &mask) == 0 && sigismember(&mask, SIGSEGV));
  pthread_create(
      &thread, &attributes, [](void*) -> void* { return read_while_blocked(), nullptr; }, nullptr);
  REQUIRE(pthread_join(thread, nullptr) == 0 && calls == 1);
}

CASE(masks, of_another_signals_handler) {
  result = Scene().defer(1);
  install(SIGUSR1, handle_while_blocked, 0, true);
  REQUIRE(raise(SIGUSR1) == 0 && calls == 1 && !is_blocked(SIGSEGV));
}

CASE(masks, of_waiting_calls) {
  const Scene scene;
  static const sigset_t mask = all_but(SIGUSR1);
  static epoll_event event;
  install(SIGUSR1, handle_while_blocked);
  change_mask(SIG_BLOCK, only(SIGUSR1));
  for (int (*wait)() : std::initializer_list<int (*)()>{
           [] { return sigsuspend(&mask); }, [] { return ppoll(nullptr, 0, nullptr, &mask); },
           [] { return pselect(0, nullptr, nullptr, nullptr, nullptr, &mask); },
           [] {
             const struct {
               const sigset_t* set;
               size_t bytes;
             } sized{&mask, 8};
             return static_cast<int>(syscall(SYS_pselect6, 0, nullptr, nullptr, nullptr, nullptr, &sized));
           },
           [] { return epoll_pwait(epoll_create1(0), &event, 1, -1, &mask); }}) {
    result = scene.defer(1);
    REQUIRE(raise(SIGUSR1) == 0 && wait() == -1 && calls.exchange(0) == 1);
  }
}

CASE(masks, of_contexts) {
  result = Scene().defer(1);
  ucontext_t back, fibre;
  getcontext(&fibre);
  fibre.uc_stack = {mapped_words(MiB).data(), 0, MiB};
  fibre.uc_link = &back;
  fibre.uc_sigmask = all_signals();
  makecontext(&fibre, read_while_blocked, 0);
  REQUIRE(swapcontext(&back, &fibre) == 0 && calls == 1 && !is_blocked(SIGSEGV));
}

CASE(masks, of_a_timers_thread) {
  result = Scene().defer(1);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = [](sigval seed) { calls = holds(result, seed.sival_int) ? 1 : -1; };
  event.sigev_value.sival_int = 1;
  timer_t timer;
  const itimerspec soon{{}, {0, 1}};
  REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &soon, nullptr) == 0);
  while (calls == 0) usleep(200);
  REQUIRE(calls == 1);
}

CASE(masks, inherited_through_exec) {
  if (getenv("GPUVM_TEST_STARTED_AGAIN")) {
    result = Scene().defer(1);
    return read_while_blocked();
  }
  change_mask(SIG_BLOCK, only(SIGSEGV));
  setenv("GPUVM_TEST_STARTED_AGAIN", "1", 1);
  REQUIRE(execl(own_path().c_str(), "again", "--case", "masks.inherited_through_exec", nullptr) == 0);
}

CASE(masks, inherited_by_a_program_without_gpuvm, .modes = ~mode::auto_gpu) {
  change_mask(SIG_SETMASK, only(SIGSEGV));
  const char* arguments[] = {"grep", "-q", "SigBlk:.0000000000000400", "/proc/self/status", nullptr};
  char* no_variables[] = {nullptr};
  pid_t child = 0;
  REQUIRE(posix_spawnp(&child, "grep", nullptr, nullptr, const_cast<char**>(arguments), no_variables) == 0);
  require_success(child);
}

CASE(masks, thread_waits_for_all_signals) {
  const sigset_t all = all_signals();
  change_mask(SIG_BLOCK, all);
  const Scene scene;
  scene.defer(1);
  change_mask(SIG_BLOCK, all);
  const int descriptor = signalfd(-1, &all, SFD_NONBLOCK);
  int received = SIGCHLD;
  std::thread waiter([&] {
    while (received == SIGCHLD) sigwait(&all, &received);
  });
  for (Word seed = 2; seed < 6; ++seed) REQUIRE(holds(scene.defer(seed), seed));
  pthread_kill(waiter.native_handle(), SIGUSR1);
  waiter.join();
  signalfd_siginfo info{};
  REQUIRE(received == SIGUSR1 && (read(descriptor, &info, sizeof info) < 0 || info.ssi_signo == SIGCHLD));
}

CASE(masks, keep_a_sent_signal_pending_without_opencl, .modes = ~mode::auto_gpu) {
  install(SIGSEGV,
          [](int, siginfo_t* info, void*) { calls += info->si_signo == SIGSEGV && info->si_pid == getpid(); });
  raise_while_blocked([] { return raise(SIGSEGV); });
  raise_while_blocked([] { return kill(getpid(), SIGSEGV); });
}

CASE(masks, keep_a_sent_signal_for_sigwait) {
  result = Scene().defer(1);
  const sigset_t segv = only(SIGSEGV);
  siginfo_t info{};
  int received = 0;
  change_mask(SIG_BLOCK, segv);
  REQUIRE(raise(SIGSEGV) == 0 && holds(result, 1) && sigwait(&segv, &received) == 0 && received == SIGSEGV);
  REQUIRE(raise(SIGSEGV) == 0 && sigwaitinfo(&segv, &info) == SIGSEGV && info.si_signo == SIGSEGV);
}

CASE(masks, program_wants_the_stand_in_for_itself, .says = "SIGSTKFLT") {
  const Scene scene;
  scene.defer(1);
  install(SIGSTKFLT, [](int, siginfo_t*, void*) { ++calls; });
  change_mask(SIG_BLOCK, only(SIGSTKFLT));
  REQUIRE(raise(SIGSTKFLT) == 0 && calls == 0 && is_blocked(SIGSTKFLT) && !is_blocked(SIGSEGV));
  change_mask(SIG_UNBLOCK, only(SIGSTKFLT));
  REQUIRE(calls == 1 && holds(scene.words, 1));
}

CASE(masks, keep_a_signal_sent_to_the_process_from_the_workers) {
  change_mask(SIG_BLOCK, only(SIGSEGV));
  REQUIRE(holds(Scene().defer(1), 1) && kill(getpid(), SIGSEGV) == 0);
  require_segv_still_pending();
}

CASE(masks, keep_a_pending_signal_from_workers_that_start_later) {
  change_mask(SIG_BLOCK, only(SIGSEGV));
  REQUIRE(kill(getpid(), SIGSEGV) == 0 && holds(Scene().defer(1), 1));
  require_segv_still_pending();
}

CASE(masks, keep_a_pending_signal_from_the_callback_thread) {
  change_mask(SIG_BLOCK, only(SIGSEGV));
  const Scene scene;
  result = scene.defer(1);
  run_as_callback(scene, read_while_blocked);
  REQUIRE(kill(getpid(), SIGSEGV) == 0);
  require_segv_still_pending();
}

CASE(masks, let_a_callback_handle_its_own_fault) {
  const Scene scene;
  result = scene.defer(1);
  change_mask(SIG_BLOCK, only(SIGSEGV));  // too late for the driver's threads
  run_as_callback(scene, [] {
    install(SIGSEGV, escape_from_fault);
    REQUIRE(!is_blocked(SIGSEGV) && holds(result, 1) && write_is_caught(bad_address));
  });
}
