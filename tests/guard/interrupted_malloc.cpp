// Handlers that read a deferred result after interrupting the allocator, whose lock the fetch needs.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr const char* locking_malloc = "libguard_locking_malloc.so";

Words result;
std::atomic<size_t> calls;

void read_result(int = 0) {
  const size_t index = ++calls * 70'001 % array_words;
  REQUIRE_THAT(result[index], ==, pattern(index, 1));
}

void inside_malloc(void (*action)()) {
  reinterpret_cast<void (*)(void (*)())>(dlsym(RTLD_DEFAULT, "inside_next_malloc"))(action);
  void* volatile block = malloc(24);
  free(block);
}

void interrupt_malloc(void (*send)(), size_t handler_calls = 1) {
  result = Scene().defer(1);
  calls = 0;
  const Counters before = Counters::now();
  inside_malloc(send);
  REQUIRE_THAT(calls, ==, handler_calls);
  REQUIRE_IF_LAZY(before.since().faults, >, 0);
}

// So that the kernel stacks their frames.
void send_at_once(void (*send)()) {
  sigset_t before;
  const sigset_t all = all_signals();
  pthread_sigmask(SIG_BLOCK, &all, &before);
  send();
  change_mask(SIG_SETMASK, before);
}

void queue(int signal, int value) { REQUIRE(pthread_sigqueue(pthread_self(), signal, {value}) == 0); }

}  // namespace

CASE(interrupted_malloc, by_any_signal_from_outside, .preload_after = locking_malloc) {
  static int chosen;
  Scene().defer(1);  // the driver has installed its handlers
  for (const int number : {SIGINT, SIGTERM, SIGALRM, SIGPROF, SIGTSTP, SIGCONT, SIGRTMAX}) {
    signal(chosen = number, read_result);
    interrupt_malloc([] { raise(chosen); });
    REQUIRE(!is_blocked(number));
  }
}

// A worker would need the lock to free a shadow. The guard around the allocator sees the failure later.
CASE(interrupted_malloc, makes_no_room_under_its_lock, .modes = mode::lazy_remap,
     .preload_after = locking_malloc) {
  result = Scene().defer(1);
  const Counters before = Counters::now();
  inside_malloc([] {
    REQUIRE(mmap(nullptr, size_t{1} << 60, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
  });
  REQUIRE_THAT(before.since().evictions, ==, 0);
  read_result();
}

CASE(interrupted_malloc, with_a_handler_from_before_opencl, .preload_after = locking_malloc) {
  signal(SIGALRM, read_result);
  interrupt_malloc([] { raise(SIGALRM); });
}

CASE(interrupted_malloc, keeps_the_signals_record_and_mask, .preload_after = locking_malloc) {
  change_mask(SIG_BLOCK, only(SIGWINCH));
  for (const int number : {SIGALRM, SIGVTALRM})
    install(number, [](int signal, siginfo_t* info, void*) {
      REQUIRE(info->si_signo == signal && info->si_code == SI_QUEUE && info->si_pid == getpid());
      REQUIRE(info->si_value.sival_int == signal + 100 && is_blocked(signal));
      read_result();
    });
  interrupt_malloc(
      [] { send_at_once([] { queue(SIGALRM, SIGALRM + 100), queue(SIGVTALRM, SIGVTALRM + 100); }); }, 2);
  REQUIRE(is_blocked(SIGWINCH) && !is_blocked(SIGALRM) && !is_blocked(SIGVTALRM));
}

CASE(interrupted_malloc, keeps_queued_values_in_order, .preload_after = locking_malloc) {
  result = Scene().defer(1);
  signal(SIGALRM, [](int) {});
  install(SIGRTMIN, [](int, siginfo_t* info, void*) {
    REQUIRE_THAT(info->si_value.sival_int, ==, calls);
    read_result();
  });
  inside_malloc([] {
    send_at_once([] {
      raise(SIGALRM);
      for (int value = 0; value < 100; ++value) queue(SIGRTMIN, value);
    });
  });
  REQUIRE(calls == 100 && !is_blocked(SIGALRM));
}

CASE(interrupted_malloc, keeps_queued_values_ahead_of_newer_ones, .preload_after = locking_malloc) {
  Scene().defer(1);
  install(SIGRTMIN, [](int, siginfo_t* info, void*) {
    REQUIRE(info->si_value.sival_int == static_cast<int>(calls++) && info->si_errno == 0);
  });
  inside_malloc([] {
    queue(SIGRTMIN, 0), queue(SIGRTMIN, 1);
    change_mask(SIG_BLOCK, only(SIGRTMIN));
    queue(SIGRTMIN, 2), queue(SIGRTMIN, 3);
  });
  change_mask(SIG_UNBLOCK, only(SIGRTMIN));
  REQUIRE_THAT(calls, ==, 4);
}

CASE(interrupted_malloc, lets_a_one_shot_handler_put_itself_back, .modes = mode::lazy_remap,
     .preload_after = locking_malloc) {
  static const sighandler_t again = [](int) { read_result(), sysv_signal(SIGALRM, again); };
  Scene().defer(1);
  sysv_signal(SIGALRM, again);
  interrupt_malloc([] { raise(SIGALRM); });
  interrupt_malloc([] { raise(SIGALRM), raise(SIGALRM); });  // which merge, as pending signals do
}

// A collector's signal must arrive although the allocator waits for a thread that is stopped already, and its
// handler must then get the signal to go on.
CASE(interrupted_malloc, is_stopped_while_it_waits_for_a_lock, .preload_after = locking_malloc) {
  static std::mutex held_by_a_stopped_thread;
  static int stopped = 0;
  static std::atomic<bool> resumed = false;
  Scene().defer(1);
  signal(SIGXCPU, [](int) { resumed = true; });
  signal(SIGPWR, [](int) {
    announce_thread(stopped);
    while (!resumed) usleep(100);
  });
  held_by_a_stopped_thread.lock();
  std::thread allocating([] {
    inside_malloc([] {
      raise(SIGPWR);
      const std::lock_guard locked(held_by_a_stopped_thread);
    });
    REQUIRE(!is_blocked(SIGPWR) && !is_blocked(SIGXCPU));
  });
  REQUIRE(tgkill(getpid(), await_flag(stopped), SIGXCPU) == 0);
  while (!resumed) usleep(100);
  held_by_a_stopped_thread.unlock();
  allocating.join();
}

CASE(interrupted_malloc, by_a_timer_in_libcs_own_arena, .environment = "MALLOC_ARENA_MAX=1") {
  const Scene scene;
  result = scene.defer(1);
  signal(SIGALRM, read_result);
  for (size_t round = 1; round <= 100; ++round) {
    scene.download(result, scene.data);
    ualarm(200, 0);
    while (calls < round) {
      void* volatile block = malloc(5000);  // too large for the thread's cache
      block = realloc(block, 9000);
      free(block);
      if (round % 4 == 0) malloc_trim(0);
    }
  }
  REQUIRE_IF_LAZY(Counters::now().faults, >=, 100);
}

CASE(handlers, of_other_signals_read_back_under_every_name, .modes = ~mode::auto_gpu) {
  const sighandler_t other = [](int) { calls = 0; };
  REQUIRE(signal(SIGALRM, read_result) == SIG_DFL && sysv_signal(SIGALRM, other) == read_result);
  REQUIRE(sigset(SIGALRM, read_result) == other && sigset(SIGALRM, SIG_HOLD) == read_result);
  REQUIRE(signal(SIGALRM, SIG_ERR) == SIG_ERR && errno == EINVAL);
  const struct sigaction before = install(SIGALRM, escape_from_fault);
  REQUIRE(before.sa_handler == read_result && !(before.sa_flags & SA_SIGINFO));
  REQUIRE(install(SIGALRM, escape_from_fault).sa_sigaction == escape_from_fault);
}

CASE(interrupted_malloc, cannot_happen_as_a_thread_empties_its_cache, .modes = mode::lazy_remap) {
  static pthread_key_t key;
  static std::atomic<bool> at_first, at_last;
  Scene().defer(1);
  std::thread([] {}).join();  // so that gpuvm's key comes first
  const auto destroy = [](void* rounds) {
    (++calls == 1 ? at_first : at_last) = is_blocked(SIGTERM);
    pthread_setspecific(key, rounds);
  };
  REQUIRE(pthread_key_create(&key, destroy) == 0);
  std::thread([] { pthread_setspecific(key, &key); }).join();
  REQUIRE(!at_first && at_last);
}
