// A garbage collector that stops threads by a signal.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <thread>

#include "api/scene.h"

using namespace api_test;

namespace {

std::atomic<bool> stopped, must_stay;

void stay_stopped(int signal, siginfo_t* info, void*) {
  REQUIRE(signal == SIGPWR && info->si_code == SI_TKILL && info->si_pid == getpid());
  for (stopped = true; must_stay;) usleep(20);
  stopped = false;
}

Words start_with_collector() {
  struct sigaction action {};
  action.sa_sigaction = stay_stopped;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  REQUIRE(sigaction(SIGPWR, &action, nullptr) == 0);
  start(1, GPUVM_WRITER_SIG_BLOCK);
  return linked(aligned_words(block), 1);
}

template <class Work>
void while_stopped(std::thread& thread, Work work) {
  must_stay = true;
  REQUIRE(pthread_kill(thread.native_handle(), SIGPWR) == 0);
  while (!stopped) usleep(20);
  work();
  for (must_stay = false; stopped;) usleep(20);
}

// So that a signal finds it neither starting nor still in a handler.
void let_spin(std::thread& thread) {
  clockid_t clock{};
  REQUIRE(pthread_getcpuclockid(thread.native_handle(), &clock) == 0);
  const auto milliseconds = [&] {
    timespec used{};
    clock_gettime(clock, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1'000'000;
  };
  for (const long before = milliseconds(); milliseconds() < before + 3;) usleep(200);
}

}  // namespace

// A driver frees, for gpuvm, what it allocated on any thread, and the collector waits for gpuvm.
CASE(collector, stops_no_thread_that_holds_the_allocators_lock, .modes = mode::opencl) {
  constexpr size_t bytes = 5000;  // too large for a thread's cache
  constexpr unsigned stops = 200;
  const Words words = start_with_collector();
  std::vector<Word*> blocks(stops);
  std::atomic<bool> ready = false, over = false;
  std::thread allocating([&] {
    for (Word*& each : blocks) each = heap_words(bytes).data();
    for (ready = true; !over;) free(fill(heap_words(bytes).first(16), 1).data());
  });
  while (!ready) usleep(20);
  for (Word* each : blocks) while_stopped(allocating, [&] { free(each), stir(words); });
  over = true;
  allocating.join();
  REQUIRE(holds(words, 1, stops));
}

CASE(collector, stops_threads_that_never_leave_libc, .modes = mode::opencl) {
  const Words words = start_with_collector();
  pthread_spinlock_t spin;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  REQUIRE(pthread_spin_init(&spin, 0) == 0 && pthread_spin_lock(&spin) == 0 && pthread_mutex_lock(&mutex) == 0);
  std::thread spinning([&] { pthread_spin_lock(&spin); }), sleeping([&] { pthread_mutex_lock(&mutex); });
  let_spin(spinning);
  for (std::thread* thread : {&spinning, &sleeping}) while_stopped(*thread, [&] { stir(words); });
  pthread_spin_unlock(&spin), pthread_mutex_unlock(&mutex);
  spinning.join(), sleeping.join();
  REQUIRE(holds(words, 1, 2));
}

CASE(collector, signal_that_is_raised_or_unblocked_arrives_at_once, .modes = mode::opencl) {
  static std::atomic<int> arrivals;
  std::signal(SIGPWR, [](int) { ++arrivals; });
  start(1, GPUVM_WRITER_SIG_BLOCK);
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGPWR);
  for (int round = 0; round < 20; ++round) {
    const ptrdiff_t blocked = 1;
    REQUIRE_OK(gpuvm_ctl(GPUVM_CTL_BLOCK_COLLECTOR, nullptr, &blocked));
    REQUIRE(raise(SIGPWR) == 0 && arrivals.exchange(0) == 1);
    REQUIRE(pthread_sigmask(SIG_BLOCK, &set, nullptr) == 0 && raise(SIGPWR) == 0 && arrivals == 0);
    REQUIRE(pthread_sigmask(SIG_UNBLOCK, &set, nullptr) == 0 && arrivals.exchange(0) == 1);
  }
}

CASE(collector, handler_that_is_put_back_or_chained_runs_once, .modes = mode::opencl) {
  static std::atomic<int> arrivals, passes;
  static void (*earlier)(int, siginfo_t*, void*);
  std::signal(SIGPWR, [](int) { ++arrivals; });
  start(1, GPUVM_WRITER_SIG_BLOCK);
  pthread_spinlock_t spin;
  REQUIRE(pthread_spin_init(&spin, 0) == 0 && pthread_spin_lock(&spin) == 0);
  std::thread spinning([&] { pthread_spin_lock(&spin); });
  const auto send = [&] {
    let_spin(spinning);
    REQUIRE(pthread_kill(spinning.native_handle(), SIGPWR) == 0);
    while (arrivals.exchange(0) == 0) usleep(20);
    REQUIRE(std::ifstream("/proc/self/timers").peek() == EOF);
  };
  send();
  std::signal(SIGPWR, std::signal(SIGPWR, SIG_IGN));
  send();
  struct sigaction action {};
  REQUIRE(sigaction(SIGPWR, nullptr, &action) == 0);
  earlier = action.sa_sigaction;
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int signal, siginfo_t* info, void* context) {
    ++passes, earlier(signal, info, context);
  };
  REQUIRE(sigaction(SIGPWR, &action, nullptr) == 0);
  send();
  REQUIRE_THAT(passes, ==, 1);
  pthread_spin_unlock(&spin);
  spinning.join();
}

// Inside fork a thread holds every lock of the allocator.
CASE(collector, stops_no_thread_that_forks, .modes = mode::opencl_dlopen) {
  start_with_collector();
  std::atomic<bool> over = false;
  std::thread forking([&] {
    while (!over) {
      const pid_t child = fork();
      if (child == 0) _exit(0);
      REQUIRE(waitpid(child, nullptr, 0) == child);
    }
  });
  for (int stop = 0; stop < 100; ++stop) {
    usleep(scattered(stop, 2000));
    while_stopped(forking, [] { free(fill(heap_words(5000), 1).data()); });
  }
  over = true;
  forking.join();
}
