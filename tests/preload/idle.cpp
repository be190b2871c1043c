// What becomes of results, shadows and workers that nobody uses. The timeout ends a wait that is in vain.
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "preload/threads.h"
#include "support/harness/scene.h"
#include "support/status.h"

using namespace support;

namespace {

constexpr const char* impatient = "GPUVM_IDLE_MS=1;POCL_MAX_PTHREAD_COUNT=1";

// The array has to go to the device again once its shadow is gone.
bool has_lost_its_shadow(const Scene& scene) {
  const Counters before = Counters::now();
  scene.upload(scene.data, scene.words);
  return before.since().uploaded >= array_bytes;
}

size_t thread_count() {
  struct stat tasks {};
  REQUIRE(stat("/proc/self/task", &tasks) == 0);
  return tasks.st_nlink - 2;
}

}  // namespace

CASE(idle, result_is_written_back, .modes = mode::auto_gpu, .environment = impatient) {
  const Scene scene;
  const Counters before = Counters::now();
  scene.produce(scene.words, 1);
  await([&] { return before.since().downloaded >= array_bytes; });
  REQUIRE(holds(scene.words, 1));
  REQUIRE_THAT(before.since().downloaded, <=, array_bytes);
}

CASE(idle, shadow_expires_but_lazy_writes_nothing_back, .modes = mode::lazy_remap, .environment = impatient) {
  const Scene result, input(result.with_new_queue());
  result.defer(1);
  const Counters before = Counters::now();
  input.upload(input.data, fill(input.words, 2));
  for (useconds_t pause = 450'000; usleep(pause), !has_lost_its_shadow(input);) pause *= 2;
  REQUIRE_THAT(before.since().downloaded, ==, 0);
  REQUIRE(input.holds(input.data, 2) && holds(result.words, 1));
}

CASE(idle, shadows_of_freed_arrays_go_back_to_the_system, .modes = mode::lazy_remap, .environment = impatient) {
  constexpr size_t bytes = 48 * MiB;
  const Scene scene;
  const Words words = heap_words(bytes);
  cl_mem buffer = scene.buffer(bytes);
  scene.fill(buffer, 1);
  scene.download(words, buffer);
  REQUIRE_THAT(Counters::now().deferred, ==, 1);
  const size_t with_shadow = status_bytes("RssAnon:");
  free(words.data());
  await([&] { return status_bytes("RssAnon:") <= with_shadow - bytes + 8 * MiB; });
}

CASE(idle, sweeps_take_no_descriptor, .modes = mode::lazy_remap, .environment = impatient) {
  const Scene scene;
  scene.defer(1);
  scene.finish();
  const int next = dup(STDERR_FILENO);
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(450);  // two sweeps
  while (std::chrono::steady_clock::now() < end) REQUIRE(close(next) == 0 && dup(STDERR_FILENO) == next);
}

CASE(idle, workers_end, .modes = mode::lazy_stop) {
  const Scene scene;
  const size_t without_gpuvm = thread_count();
  for (Word seed = 0; thread_count() < without_gpuvm + 6; ++seed) {
    scene.stall();
    scene.fill(scene.data, seed);
    scene.start_download(scene.words, scene.data);
    on_threads<8>([&](unsigned) { static_cast<void>(*static_cast<volatile Word*>(&scene.words[middle])); });
    scene.finish();
  }
  await([&] { return thread_count() <= without_gpuvm + 3; });
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(workers, are_not_bound_with_the_main_thread, .modes = mode::lazy_remap) {
  cpu_set_t all, one, its;
  REQUIRE(sched_getaffinity(0, sizeof all, &all) == 0);
  if (CPU_COUNT(&all) < 2) skip("there is only one processor");
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  REQUIRE(holds(Scene().defer(1), 1));
  await([&] {
    return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"), [&](const auto& task) {
      std::string name;
      std::getline(std::ifstream(task.path() / "comm"), name);
      return name == "gpuvm worker" &&
             sched_getaffinity(std::stoi(task.path().filename()), sizeof its, &its) == 0 &&
             CPU_EQUAL(&its, &all);
    });
  });
}
