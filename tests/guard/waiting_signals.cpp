// Signals that come while a thread is in the driver, or waits behind a kernel that never ends.
#include <atomic>
#include <thread>

#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr Modes one_mode = mode::lazy_remap;

Words result;
std::atomic<pid_t> ran_on;

void start_endless_kernel(const Scene& scene) {
  const char* source = "kernel void spin(volatile global uint* word) { for (*word = 1; *word;) {} }";
  cl_kernel kernel = create(clCreateKernel, scene.build(source), "spin");
  cl_mem word = scene.buffer(sizeof(Word));
  set_arguments(kernel, word);
  scene.launch(kernel, word);
  REQUIRE_CL(clFlush(scene.queue));
}

// `result` is ready, and the scene's words never will be.
Scene stuck_scene() {
  if (!platform_is_pocl()) skip("an endless kernel would hold up the GPU");
  const Scene scene;
  result = Scene(static_cast<const Device&>(scene)).defer(1);
  scene.defer(2);
  start_endless_kernel(scene);
  scene.download(scene.words, scene.data, CL_FALSE);
  REQUIRE_CL(clFlush(scene.queue));
  return scene;
}

// From a thread that takes no signal, to the process, once this thread sleeps.
void send_when_asleep(int signal) {
  std::thread([signal, sleeper = gettid()] {
    change_mask(SIG_BLOCK, all_signals());
    for (int look = 0; look < 20; ++look) await_sleep(sleeper), usleep(500);
    kill(getpid(), signal);
  }).detach();
}

void touch(const Scene& scene) { REQUIRE(scene.words[middle] == pattern(middle, 2)); }

void save_result() {
  static const ScratchFile file;
  REQUIRE(gettid() == getpid());
  REQUIRE(pwrite(file.descriptor, result.data(), array_bytes, 0) == array_bytes && holds(file.view, 1));
}

// The handler ends the case: a jump out of the driver would break that.
template <class Wait>
void save_during(Wait wait) {
  const Scene scene = stuck_scene();
  signal(SIGTERM, [](int) { save_result(), _exit(0); });
  send_when_asleep(SIGTERM);
  wait(scene);
  REQUIRE(false);
}

}  // namespace

#define ENDLESS_CASE(name, ...) \
  CASE(waiting_signals, name, .modes = one_mode, .environment = "POCL_MAX_PTHREAD_COUNT=3", __VA_ARGS__)

ENDLESS_CASE(may_jump_out_of_a_fault) {
  const Scene scene = stuck_scene();
  for (const int number : {SIGINT, SIGQUIT, SIGPROF}) {
    signal(number, [](int) { save_result(), siglongjmp(escape, 1); });
    if (!sigsetjmp(escape, 1)) send_when_asleep(number), touch(scene), REQUIRE(false);
  }
  _exit(0);
}

ENDLESS_CASE(may_save_during_a_system_call) {
  save_during(
      [](const Scene& scene) { REQUIRE(write(ScratchFile().descriptor, &scene.words[middle], 4) == 4); });
}

ENDLESS_CASE(may_save_during_clfinish) {
  save_during([](const Scene& scene) { scene.finish(); });
}

ENDLESS_CASE(may_save_during_a_small_transfer) {
  save_during([](const Scene& scene) { scene.download(heap_words(page_bytes), scene.data); });
}

ENDLESS_CASE(may_save_during_a_deferred_transfer) {
  save_during([](const Scene& scene) { scene.download(scene.words, scene.data); });
}

ENDLESS_CASE(may_save_during_an_upload) {
  save_during([](const Scene& scene) { scene.upload(scene.data, scene.words); });
}

ENDLESS_CASE(reach_a_watchdog_while_an_array_is_held) {
  const Scene scene = stuck_scene();
  signal(SIGALRM, [](int) { save_result(), _exit(0); });
  send_when_asleep(SIGALRM);
  result = {static_cast<Word*>(realloc(scene.words.data(), 2 * array_bytes)), array_words};
  REQUIRE(false);
}

ENDLESS_CASE(may_use_the_finished_part_of_an_array_that_is_being_given_back) {
  constexpr size_t last_quarter = middle + middle / 2;
  const Scene scene = stuck_scene();
  scene.download(result.first(middle), scene.data, CL_FALSE);
  REQUIRE_CL(clFlush(scene.queue));
  signal(SIGALRM, [](int) {
    REQUIRE(result[last_quarter] == pattern(last_quarter, 1));
    siglongjmp(escape, 1);
  });
  const uint64_t faults = Counters::now().faults;
  if (!sigsetjmp(escape, 1)) send_when_asleep(SIGALRM), mlock(result.data(), page_bytes), REQUIRE(false);
  REQUIRE_IF_LAZY(Counters::now().faults, >, faults);
  result[last_quarter] = 0;
  _exit(0);
}

ENDLESS_CASE(may_exit_from_a_fault) {
  const Scene scene = stuck_scene();
  signal(SIGINT, [](int) { exit(0); });
  send_when_asleep(SIGINT);
  touch(scene);
  REQUIRE(false);
}

ENDLESS_CASE(kill_by_default, .dies_of = SIGALRM) {
  const Scene scene = stuck_scene();
  signal(SIGALRM, SIG_DFL);
  send_when_asleep(SIGALRM);
  touch(scene);
}

ENDLESS_CASE(of_a_timer_start_no_worker_for_each_tick) {
  static std::atomic<int> ticks;
  const Scene scene = stuck_scene();
  static const size_t before = status_bytes("Threads:");
  signal(SIGALRM, [](int) {
    if (++ticks == 100) siglongjmp(escape, 1);
  });
  if (!sigsetjmp(escape, 1)) ualarm(500, 500), touch(scene);
  ualarm(0, 0);
  REQUIRE_THAT(status_bytes("Threads:"), <=, before + 4 * KiB);  // it takes the figure for KiB
  _exit(0);
}

CASE(waiting_signals, leave_the_drivers_threads, .modes = one_mode) {
  result = Scene().defer(1);
  for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGXCPU, SIGRTMIN}) {
    signal(number, [](int) { ran_on = gettid(); });
    change_mask(SIG_BLOCK, only(number));
    kill(getpid(), number);
    usleep(10'000);  // for a thread that would take it
    change_mask(SIG_UNBLOCK, only(number));
    while (!ran_on) usleep(100);
    REQUIRE(ran_on.exchange(0) == gettid());
  }
}
