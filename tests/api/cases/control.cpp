// gpuvm_ctl and gpuvm_stat.
#include <csignal>
#include <thread>

#include "api/back_ends/opencl.h"

using namespace api_test;

CASE(control, reads_and_sets_and_refuses, .environment = "GPUVM_PIN_BUDGET=3M") {
  constexpr struct {
    int parameter;
    ptrdiff_t first, good, bad;
  } parameters[] = {{GPUVM_CTL_COLLECTOR_SIGNAL, SIGPWR, SIGUSR1, 65},
                    {GPUVM_CTL_BLOCK_COLLECTOR, 1, 0, 2},
                    {GPUVM_CTL_SYNC_AT_UNLINK, 1, 0, -1},
                    {GPUVM_CTL_DEVICE_BUDGET, -1, 5, -2},
                    {GPUVM_CTL_PIN_BUDGET, 3 * MiB, 0, -1},
                    {GPUVM_CTL_PRINT_ERRORS, 0, 0, 2},
                    {GPUVM_CTL_POLICY, GPUVM_POLICY_AUTO, GPUVM_POLICY_LAZY, 3}};
  ptrdiff_t old = 0;
  for (const auto& [parameter, first, good, bad] : parameters) {
    REQUIRE_ERROR(gpuvm_ctl(parameter, &old, &bad), GPUVM_EARG, "that value");
    REQUIRE_OK(gpuvm_ctl(parameter, &old, &good));
    REQUIRE_THAT(old, ==, first);
  }
  start();
  for (const auto& entry : parameters) REQUIRE_THAT(get(entry.parameter), ==, entry.good);
  REQUIRE_ERROR(gpuvm_ctl(0, &old, nullptr), GPUVM_EARG, "GPUVM_CTL_");
  REQUIRE_ERROR(gpuvm_ctl(GPUVM_CTL_POLICY, nullptr, nullptr), GPUVM_ENULL, "null");
}

CASE(control, prints_errors_only_when_asked, .says = "gpuvm: null pointer: the host address is null\n") {
  REQUIRE_THAT(gpuvm_stat(0, nullptr), ==, GPUVM_ENULL);
  set(GPUVM_CTL_PRINT_ERRORS, 1);
  REQUIRE(!gpuvm_xlate(nullptr, 0));
  REQUIRE_THAT(gpuvm_kernel_end(nullptr, 0), ==, GPUVM_ENULL);
}

CASE(control, the_policy_off_copies_around_every_kernel) {
  start();
  forbid_pins();
  const Words words = linked(aligned_words(1 * MiB), 1);
  stir(words);
  set(GPUVM_CTL_POLICY, GPUVM_POLICY_OFF);
  stir(words);
  stir(words);
  REQUIRE(is_writable(words.data()) && holds(words, 1, 3));
  REQUIRE_THAT(Counters::now().moved(), ==, 6 * MiB);
  REQUIRE_THAT(Counters::now().faults + Counters::now().uploads_avoided, ==, 0);
  set(GPUVM_CTL_POLICY, GPUVM_POLICY_AUTO);
  stir(words);
  REQUIRE(!is_readable(words.data()) && holds(words, 1, 4));
}

// Only the publisher that stops threads interrupts a bystander's sleep.
CASE(control, the_publisher_can_be_changed) {
  start();
  const Words words = linked(aligned_words(block), 1);
  for (const int publisher : {GPUVM_PUBLISHER_STOP, GPUVM_PUBLISHER_REMAP}) {
    set(GPUVM_CTL_PUBLISHER, publisher);
    std::atomic<int> interruptions = 0;
    std::jthread bystander([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) interruptions += usleep(20000) != 0;
    });
    const bool stops = publisher == GPUVM_PUBLISHER_STOP;
    for (Word seed = 0; stops ? interruptions == 0 : seed < 200; ++seed) {
      overwrite(words, seed);
      REQUIRE(holds(words, seed));
    }
    REQUIRE(stops || interruptions == 0);
  }
}

// Whether a thread that waits for a kernel under an array's lock has the signal blocked.
static bool is_blocked_under_a_lock(int signal) {
  static std::atomic<bool> delivered;
  delivered = false;
  std::signal(signal, [](int) { delivered = true; });
  const Words words = linked(heap_words(block), 1);
  const Gate gate;
  REQUIRE_OK(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE));
  std::thread ender([&] { REQUIRE_OK(gpuvm_kernel_end(words.data(), 0)); });
  while (is_readable(&words[words.size() / 2])) std::this_thread::yield();
  pthread_kill(ender.native_handle(), signal);
  const bool wanted = !get(GPUVM_CTL_BLOCK_COLLECTOR) && signal == get(GPUVM_CTL_COLLECTOR_SIGNAL);
  for (int wait = 0; !delivered && (wanted || wait < 50); ++wait) usleep(1000);
  const bool blocked = !delivered;
  gate.open();
  ender.join();
  REQUIRE(delivered);
  return blocked;
}

CASE(control, the_collectors_signal_waits_for_locks_unless_it_is_let_through, .modes = mode::opencl) {
  set(GPUVM_CTL_BLOCK_COLLECTOR, 0);
  start(1, GPUVM_WRITER_SIG_BLOCK);
  REQUIRE(is_blocked_under_a_lock(SIGPWR));
  set(GPUVM_CTL_BLOCK_COLLECTOR, 0);
  REQUIRE(!is_blocked_under_a_lock(SIGPWR));
  set(GPUVM_CTL_COLLECTOR_SIGNAL, SIGUSR1);
  REQUIRE(is_blocked_under_a_lock(SIGPWR) && !is_blocked_under_a_lock(SIGUSR1));
}

static void check_times(int flags) {
  start(1, flags);
  const Words words = linked(aligned_words(4 * MiB), 1);
  stir(words);
  REQUIRE(holds(words, 1, 1));
  REQUIRE_THAT(figure<int>(GPUVM_STAT_ENABLED), ==, flags != 0);
  REQUIRE_THAT(figure(GPUVM_STAT_PAGEFAULTS), >, 0);
  for (const int time : {GPUVM_STAT_COPY_TIME, GPUVM_STAT_HOST_COPY_TIME, GPUVM_STAT_PAGEFAULT_TIME})
    REQUIRE(flags ? figure<double>(time) > 0 && figure<double>(time) < 3600 : figure<double>(time) == 0);
}

CASE(statistics, have_times_when_asked) { check_times(GPUVM_STAT); }
CASE(statistics, have_no_times_otherwise) { check_times(0); }
