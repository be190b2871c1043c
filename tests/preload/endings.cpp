// The end of a process, of its threads or of a context waits for nothing that it would not wait for anyway.
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "support/harness/scene.h"

using namespace support;

namespace {

// On PoCL it takes the only thread, so no command runs after it.
void run_away(const Scene& scene) {
  cl_kernel kernel = create(
      clCreateKernel, scene.build("kernel void spin(volatile global uint* go) { while (*go == 1); }"), "spin");
  Word go = 0;
  cl_mem flag = scene.buffer(sizeof go);
  set_arguments(kernel, flag);
  for (; go < 2; ++go) {
    scene.upload(flag, {&go, 1});
    scene.launch(kernel, flag);
  }
  REQUIRE_CL(clFlush(scene.queue));
}

Words finished;
void check_finished() { REQUIRE(holds(finished, 1)); }

constexpr Modes deferring = mode::plain | mode::lazy_remap | mode::auto_gpu;

}  // namespace

CASE(runaway_kernel, does_not_hold_up_exit, .modes = deferring, .environment = one_thread) {
  const Scene scene;
  scene.defer(1);
  run_away(scene);
}

CASE(runaway_kernel, does_not_hold_up_finished_results, .modes = mode::lazy, .environment = one_thread) {
  atexit(check_finished);
  const Scene scene;
  const Words both = mapped_words(2 * array_bytes);
  scene.produce(both, 1);
  finished = both.first(array_words);
  scene.defer(2);
  run_away(scene);
  REQUIRE(holds(scene.words, 2));
  REQUIRE_MOVES_AT_MOST(0, scene.start_download(both.last(array_words), scene.data));
}

CASE(runaway_kernel, does_not_hold_up_the_end_of_its_context, .modes = mode::lazy_remap,
     .environment = one_thread) {
  const Scene scene;
  scene.defer(1);
  run_away(scene);
  REQUIRE_MOVES_AT_MOST(0, scene.start_download(mapped_words(array_bytes), scene.data));
  scene.release();
  REQUIRE(holds(scene.words, 1));
}

CASE(runaway_kernel, does_not_hold_up_fork, .modes = mode::lazy_remap, .environment = one_thread) {
  const Scene scene;
  const Words both = scene.produce(mapped_words(2 * array_bytes), 1),
              unfinished = both.last(array_words - 1024);
  run_away(scene);
  REQUIRE_MOVES_AT_MOST(0, scene.start_download(unfinished, scene.data));
  const pid_t child = fork();
  if (child == 0) _exit(holds(both.first(array_words + 1024), 1) && holds(fill(unfinished, 2), 2) ? 0 : 1);
  require_success(child);
}

// That device of PoCL's has no threads.
CASE(last_thread, ends_the_process, .modes = mode::plain | mode::lazy, .environment = "POCL_DEVICES=basic") {
  atexit([] {
    check_finished();
    raise(SIGTERM);  // the last thread takes signals
    _exit(1);
  });
  signal(SIGTERM, [](int) { _exit(0); });
  const Scene scene;
  if (!platform_is_pocl()) skip("the driver has threads of its own");
  static pthread_t first = pthread_self();
  finished = scene.words;
  scene.defer(2);
  const auto outlive = [](void* kept) -> void* {
    pthread_join(first, nullptr);
    usleep(300'000);  // and the process must not end meanwhile
    return static_cast<Scene*>(kept)->defer(1).data();
  };
  pthread_t survivor = 0;
  REQUIRE_THAT(pthread_create(&survivor, nullptr, outlive, new Scene(scene)), ==, 0);
  pthread_exit(nullptr);
}
