// Guarded calls that never return must not keep their buffers from being deferred.
#include <pthread.h>

#include <cstdio>
#include <thread>

#include "guard/fixtures.h"

using namespace support;

namespace {

constexpr Modes one_mode = mode::plain | mode::lazy_remap;

FILE* stream_that(cookie_write_function_t* writes) {
  FILE* stream = fopencookie(nullptr, "w", {nullptr, writes, nullptr, nullptr});
  REQUIRE(stream && setvbuf(stream, nullptr, _IONBF, 0) == 0);
  return stream;
}

// Not fwrite itself, which the compiler may take never to throw.
size_t (*volatile const write_stream)(const void*, size_t, size_t, FILE*) = fwrite;

bool writing_throws(const void* bytes, size_t size) {
  try {
    write_stream(bytes, 1, size, stream_that([](void*, const char*, size_t) -> ssize_t { throw 1; }));
    return false;
  } catch (int) {
    return true;
  }
}

}  // namespace

CASE(left_calls, by_an_exception, .modes = one_mode) {
  const Scene scene;
  for (Word round = 0; round < 20; ++round) REQUIRE(writing_throws(scene.share(round).data(), array_bytes));
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(left_calls, by_a_jump_out_of_a_handler, .modes = one_mode) {
  const Scene scene;
  const auto ends = socket_pair(SOCK_STREAM);
  install(SIGUSR1, escape_from_fault);
  std::thread alarm([reader = gettid()] {
    await_sleep(reader);
    tgkill(getpid(), reader, SIGUSR1);
  });
  if (!sigsetjmp(escape, 1)) REQUIRE(read(ends[0], scene.words.data(), array_bytes) == -2);
  alarm.join();
  REQUIRE(holds(scene.defer(1), 1));
}

CASE(left_calls, by_cancellation_before_the_cleanup, .modes = one_mode) {
  static const Scene scene;
  static const auto ends = socket_pair(SOCK_STREAM);
  struct Cleanup {
    ~Cleanup() { scene.defer(1); }
  };
  pthread_t reader;
  const auto wait_for_ever = [](void*) -> void* {
    const Cleanup cleanup;
    REQUIRE(read(ends[0], scene.words.data(), array_bytes) == -2);
    return nullptr;
  };
  REQUIRE(pthread_create(&reader, nullptr, wait_for_ever, nullptr) == 0);
  REQUIRE(pthread_cancel(reader) == 0 && pthread_join(reader, nullptr) == 0 && holds(scene.words, 1));
}

CASE(left_calls, keep_the_buffer_of_an_outer_one, .modes = one_mode) {
  static const Scene scene;
  static const ScratchFile file;
  FILE* outer = stream_that([](void*, const char* bytes, size_t size) -> ssize_t {
    REQUIRE(writing_throws("inner", 5));
    if (!sigsetjmp(escape, 0))
      write_stream("inner", 1, 5,
                   stream_that([](void*, const char*, size_t) -> ssize_t { siglongjmp(escape, 1); }));
    require_passed_through(scene, 2);
    return write(file.descriptor, bytes, size);
  });
  REQUIRE(fwrite(scene.defer(1).data(), 1, array_bytes, outer) == array_bytes && holds(file.view, 2));
}
