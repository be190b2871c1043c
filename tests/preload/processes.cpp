// fork, exec and exit with results still on the device.
#include <spawn.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/threads.h"
#include "support/harness/scene.h"

using namespace support;

CASE(fork, child_has_its_own_copy) {
  const Scene scene;
  scene.defer(1);
  in_child([&] { REQUIRE(holds(scene.words, 1) && holds(fill(scene.words, 2), 2)); });
  REQUIRE(holds(scene.words, 1) && scene.uploads_as(1));
}

CASE(fork, child_writes_and_frees_an_uploaded_array) {
  const Scene scene;
  scene.share(1);
  in_child([&] {
    REQUIRE(holds(fill(scene.words, 2), 2));
    free(scene.words.data());
    in_child([] { REQUIRE(holds(fill(heap_words(array_bytes), 3), 3)); });
  });
  REQUIRE(scene.uploads_as(1));
}

CASE(fork, parent_defers_again_while_the_child_lives) {
  const Scene scene;
  int ends[2];
  char byte = 0;
  REQUIRE(pipe(ends) == 0);
  for (int round = 0; round < 4; ++round) REQUIRE(holds(scene.defer(1), 1));
  const pid_t child = fork();
  if (child == 0) _exit(read(ends[0], &byte, 1) == 1 && holds(scene.words, 1) ? 0 : 1);
  // The parent's pages are now copied on write, so anything pinned before would fill the child's.
  for (Word seed = 2; seed < 6; ++seed) REQUIRE(holds(scene.defer(seed), seed));
  REQUIRE(write(ends[1], &byte, 1) == 1);
  require_success(child);
}

CASE(fork, before_opencl_leaves_both_free_to_defer) {
  in_child([] { REQUIRE(holds(Scene().defer(1), 1)); });
  REQUIRE(holds(Scene().defer(2), 2));
}

CASE(fork, with_a_download_in_flight) {
  const Scene scene;
  scene.defer(1);
  const Words other = heap_words(array_bytes);
  scene.stall();
  cl_event done = scene.start_download(other, scene.data);
  in_child([&] { REQUIRE(holds(scene.words, 1)); });
  wait_for(done);
  REQUIRE(holds(other, 1));
}

CASE(fork, while_another_thread_transfers_and_faults) {
  const Scene scene, busy(scene.with_new_queue());
  std::atomic<bool> done = false;
  on_threads<2>([&](unsigned thread) {
    if (thread == 0) {
      for (Word round = 0; round < 8; ++round) {
        scene.produce(scene.words, round);
        in_child([&] { REQUIRE(holds(scene.words, round)); });
      }
      done = true;
    }
    for (Word round = 0; !done; ++round) REQUIRE(holds(busy.produce(busy.words, round), round));
  });
  REQUIRE_IF_LAZY(Counters::now().deferred, >=, 8);
}

// Text in the middle of a deferred array.
static char* deferred_text(const Scene& scene, const char* text) {
  const Words source = heap_words(array_bytes);
  memcpy(&source[middle], text, strlen(text) + 1);
  scene.upload(scene.data, source);
  REQUIRE_MOVES_AT_MOST(edge_bytes, scene.download(scene.words, scene.data));
  return reinterpret_cast<char*>(&scene.words[middle]);
}

CASE(exec, system_takes_a_deferred_command) {
  const Scene scene;
  const int status = system(deferred_text(scene, "exit 7"));
  REQUIRE_THAT(WEXITSTATUS(status), ==, 7);
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(exec, popen_leaves_results_intact) {
  const Words words = Scene().defer(1);
  FILE* stream = popen("echo x", "r");
  REQUIRE(stream && fgetc(stream) == 'x' && pclose(stream) == 0 && holds(words, 1));
}

CASE(exec, posix_spawn_takes_deferred_arguments) {
  char shell[] = "sh", option[] = "-c";
  char* const arguments[] = {shell, option, deferred_text(Scene(), "exit 0"), nullptr};
  pid_t child = 0;
  REQUIRE_THAT(posix_spawnp(&child, shell, nullptr, nullptr, arguments, environ), ==, 0);
  require_success(child);
}

CASE(exec, replaces_the_program_with_deferred_arguments) {
  REQUIRE(execlp("sh", "sh", "-c", deferred_text(Scene(), "exit 0"), nullptr) != -1);
}

CASE(exec, failure_leaves_results_intact) {
  const Scene scene;
  scene.defer(1);
  REQUIRE(execl("/nonexistent", "nonexistent", nullptr) == -1);
  REQUIRE(holds(scene.words, 1) && holds(scene.defer(2), 2));
}

static Words last_result;
static void check_last_result() { REQUIRE(holds(last_result, 1)); }

CASE(exit, handler_older_than_the_driver_reads_a_result) {
  atexit(check_last_result);
  last_result = Scene().defer(1);
}

CASE(exit, handler_newer_than_the_driver_still_uses_it) {
  static const Scene scene;
  scene.defer(2);
  atexit([] {
    last_result = scene.produce(scene.words, 1);
    check_last_result();
  });
}

CASE(exit, quick_exit_handler_reads_a_result) {
  at_quick_exit(check_last_result);
  last_result = Scene().defer(1);
  quick_exit(0);
}

CASE(exit, from_another_thread) {
  atexit(check_last_result);
  last_result = Scene().defer(1);
  on_threads<1>([](unsigned) { exit(0); });
}

CASE(exit, while_a_thread_reads) {
  last_result = Scene().defer(1);
  static int reading = 0;
  pthread_t reader = 0;
  const auto read_for_ever = [](void*) -> void* {
    for (raise_flag(reading);;) check_last_result();
  };
  REQUIRE_THAT(pthread_create(&reader, nullptr, read_for_ever, nullptr), ==, 0);
  await_flag(reading);
}

CASE(exit, does_not_wait_for_an_unset_user_event) {
  atexit(check_last_result);
  const Scene scene;
  last_result = scene.defer(1);
  scene.start_download(heap_words(array_bytes), scene.data, {create(clCreateUserEvent, scene.context)});
}

CASE(exit, main_thread_ends_first) {
  last_result = Scene().defer(1);
  pthread_t survivor = 0;
  static pthread_t first = pthread_self();
  const auto outlive = [](void*) -> void* {
    pthread_join(first, nullptr);
    check_last_result();
    exit(0);
  };
  REQUIRE_THAT(pthread_create(&survivor, nullptr, outlive, nullptr), ==, 0);
  pthread_exit(nullptr);
}
