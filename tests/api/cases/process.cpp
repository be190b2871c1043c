// Living with the rest of the process: its threads, stacks, signals, children and system calls.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>

#include "api/scene.h"
#include "support/process.h"

using namespace api_test;

CASE(process, threads_launch_on_their_own_arrays_while_others_use_malloc) {
  start();
  const auto churn = [](const std::stop_token& stop) {
    for (uint64_t step = 0; !stop.stop_requested(); ++step)
      free(fill(heap_words(4 + scattered(step, 9000)), 0).data());
  };
  const auto launch = [](Word seed) {
    const Words words = linked(heap_words(100 * KiB), seed);
    for (unsigned step = 1; step <= 20; ++step) {
      stir(words);
      REQUIRE(holds(words, seed, step));
    }
    REQUIRE_OK(gpuvm_unlink(words.data(), 0));
  };
  {
    const std::jthread threads[] = {std::jthread(churn), std::jthread(churn), std::jthread(launch, 1),
                                    std::jthread(launch, 2)};
  }
  REQUIRE_THAT(Counters::now().uploaded, ==, 200 * KiB);
}

CASE(process, threads_share_one_array) {
  start();
  const Words words = linked(aligned_words(block), 1);
  stir(words);
  {
    std::jthread threads[4];
    for (std::jthread& thread : threads) {
      thread = std::jthread([=] {
        for (int step = 0; step < 2000; ++step) {
          const Use use(words, step % 500 ? GPUVM_READ_ONLY : GPUVM_READ_WRITE);
          if (step % 500 == 0) use.stir();
          if (step % 700 == 0) touch(words[0]);
        }
      });
    }
  }
  REQUIRE_THAT(gpuvm_kernel_end(words.data(), 0), ==, GPUVM_ERROR);
  REQUIRE(holds(words, 1, 1 + 4 * 4));
}

static void use_the_stack() {
  Word array[50000];
  for (const bool touched : {true, false}) {
    const Words words = linked(array, 1);
    stir(words);
    REQUIRE(!is_readable(&array[25000]));
    if (touched) REQUIRE(holds(words, 1, 1));
    REQUIRE_OK(gpuvm_unlink(array, 0));
    REQUIRE(is_writable(&array[25000]) && holds(words, 1, 1));
  }
}

[[gnu::noinline]] static void grow_the_stack() {
  Word array[words_in(3 * MiB)];
  REQUIRE(holds(fill(array, 1), 1));
}

CASE(process, arrays_on_the_stack) {
  start();
  use_the_stack();
  grow_the_stack();
  std::thread(use_the_stack).join();
}

// One array in three starts on the device, and costs two mappings while it is protected.
static void link_use_and_unlink(size_t count) {
  start();
  const size_t size = words_in(page_bytes), results = (count + 2) / 3;
  const Words all = mapped_words(page_bytes * count);
  void* source = device().buffer(page_bytes);  // the arrays only ever read it
  device().fill(source, {0, size}, 7);
  for (size_t index = 0; index < count; ++index)
    REQUIRE_OK(
        gpuvm_link(&all[index * size], page_bytes, 0, source, index % 3 ? GPUVM_ON_HOST : GPUVM_ON_DEVICE));
  REQUIRE_THAT(Counters::now().deferred, >=, std::min<size_t>(results, 1000));
  REQUIRE_THAT(Counters::now().downloaded, ==, (results - Counters::now().deferred) * page_bytes);

  const Words last = linked(heap_words(block), 1);
  for (unsigned step = 1; step < 4; ++step) {
    stir(last);
    REQUIRE(holds(last, 1, step));
  }
  for (size_t step = 0; step < count; ++step) {
    const size_t index = step * 7919 % count;
    const Words words = all.subspan(index * size, size);
    REQUIRE_OK(gpuvm_unlink(words.data(), 0));
    REQUIRE(index % 3 || holds(words, 7));
  }
  REQUIRE_THAT(Counters::now().downloaded, ==, results * page_bytes + 3 * block);
}

CASE(process, hundreds_of_arrays) { link_use_and_unlink(300); }
CASE(process, more_arrays_than_there_are_mappings) { link_use_and_unlink(100'000); }

CASE(process, a_reader_with_all_signals_blocked, .modes = ~mode::unguarded) {
  start();
  const Words words = linked(aligned_words(block), 1);
  stir(words);
  std::thread([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    REQUIRE(holds(words, 1, 1));
  }).join();
  REQUIRE_THAT(Counters::now().faults, >, 0);
}

CASE(process, a_forked_child_sees_the_results) {
  start();
  const Words words = linked(aligned_words(1 * MiB), 1);
  stir(words);
  const pid_t child = fork();
  if (child == 0) {
    REQUIRE(holds(words, 1, 1) && holds(fill(words, 2), 2));
    REQUIRE_ERROR(gpuvm_link(words.data(), 4, 0, nullptr, managed), GPUVM_ESTATE, "fork");
    REQUIRE_THAT(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_ONLY), ==, GPUVM_EHOSTPTR);
    REQUIRE_OK(gpuvm_unlink(words.data(), 0));
    REQUIRE_OK(gpuvm_free(words.data()));
    _exit(0);
  }
  require_success(child);
  stir(words);
  REQUIRE(!is_readable(words.data()) && holds(words, 1, 2));
}

CASE(process, read_write_and_fwrite_get_no_efault, .modes = ~mode::unguarded) {
  start();
  const Words words = linked(heap_words(1 * MiB), 1);
  FILE* file = tmpfile();
  stir(words);
  REQUIRE_THAT(write(fileno(file), words.data(), 1 * MiB), ==, 1 * MiB);
  stir(words);
  REQUIRE(fwrite(words.data(), 1 * MiB, 1, file) == 1 && fflush(file) == 0);
  REQUIRE(lseek(fileno(file), 0, SEEK_SET) == 0);
  for (const unsigned stirs : {1, 2}) {
    stir(words);
    REQUIRE_THAT(read(fileno(file), words.data(), 1 * MiB), ==, 1 * MiB);
    REQUIRE(holds(seen_by_kernel(words), 1, stirs));
  }
  REQUIRE_THAT(Counters::now().faults, ==, 0);
}

CASE(process, a_null_dereference_is_still_sigsegv, .dies_of = SIGSEGV) {
  start();
  const Words words = linked(aligned_words(block), 1);
  stir(words);
  REQUIRE(holds(words, 1, 1));
  const Word* volatile nowhere = nullptr;
  touch(*nowhere);  // NOLINT(clang-analyzer-core.NonNullParamChecker)
}

CASE(process, a_handler_installed_later_gets_only_its_own_faults) {
  static std::atomic<bool> expected = false;
  start();
  const Words words = linked(aligned_words(block), 1);
  signal(SIGSEGV, [](int) { _exit(expected ? 0 : 1); });
  stir(words);
  REQUIRE(holds(words, 1, 1));
  expected = true;
  touch(*reinterpret_cast<const Word*>(page_bytes));
  REQUIRE(!"the handler ran");
}

CASE(process, exit_handlers_see_the_results) {
  static Words words;
  REQUIRE(atexit([] { REQUIRE(holds(words, 1, 1)); }) == 0);
  start();
  words = linked(aligned_words(block), 1);
  stir(words);
}
