// Very little room, a very large array, and a long run.
#include <fcntl.h>
#include <gpuvm.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>

#include "limits/subject.h"
#include "mock_gpu/driver.h"
#include "support/process.h"

using namespace support;
using mock_gpu::controls;

namespace {

void take_turns(size_t budget) {
  mock_gpu::choose();
  Subject first(MiB), second(MiB);
  for (unsigned turn = 0; turn < 10; ++turn) {
    (turn % 2 ? first : second).stir();
    device().finish();
  }
  first.check(), second.check();
  while (controls().live_bytes > 2 * MiB + budget) sched_yield();  // PoCL frees on a thread of its own
}

struct Footprint {
  size_t resident = status_bytes("VmRSS:"), mappings = mapping_count(), on_device = controls().live_bytes;
};

}  // namespace

CASE(budget, of_one_byte, .modes = ~mode::auto_gpu, .environment = "GPUVM_DEVICE_BUDGET=1") {
  take_turns(1);
  REQUIRE_IF_LAZY(Counters::now().deferred, ==, 0);
}

CASE(budget, for_one_array_of_two, .environment = "GPUVM_DEVICE_BUDGET=1500K") {
  take_turns(1500 * KiB);
  REQUIRE_IF_LAZY(Counters::now().evictions, >=, 8);
}

// Only a few words are ever written, on both sides of the 4 GiB line.
CASE(array, above_4_gib, .environment = "GPUVM_DEVICE_BUDGET=5G;GPUVM_AUDIT=1", .timeout_seconds = 300) {
  constexpr size_t bytes = 4 * GiB + 3 * MiB + 8;
  REQUIRE(flock(open(own_path().c_str(), O_RDONLY), LOCK_EX) == 0);  // the modes take turns with the memory
  if (info<cl_ulong>(clGetDeviceInfo, device().id, CL_DEVICE_MAX_MEM_ALLOC_SIZE) < bytes ||
      status_bytes("MemAvailable:", "/proc/meminfo") < 12 * GiB)
    skip("this needs 12 GiB of free memory, and a device that allows a buffer above 4 GiB");
  const Words words = heap_words(bytes);
  cl_mem buffer = device().buffer(bytes);
  const size_t places[] = {0, words_in(2 * MiB), words_in(4 * GiB) - 1, words_in(4 * GiB + 2 * MiB),
                           words.size() - 1};
  const auto fill_at = [&](size_t index, Word value) {
    REQUIRE_CL(clEnqueueFillBuffer(device().queue, buffer, &value, sizeof value, index * sizeof value,
                                   sizeof value, 0, nullptr, nullptr));
  };
  for (const size_t index : places) fill_at(index, pattern(index / 3, 1));
  if (is_preloaded())
    device().download(words, buffer);
  else
    REQUIRE_CL(gpuvm_link(words.data(), bytes, 0, buffer, GPUVM_ON_DEVICE));
  for (const size_t index : places) REQUIRE_THAT(words[index]++, ==, pattern(index / 3, 1));
  if (is_preloaded())
    device().upload(buffer, words);
  else
    REQUIRE_CL(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_ONLY));
  for (const size_t index : places) {
    Word found = 0;
    device().download({&found, 1}, buffer, CL_TRUE, index * sizeof found);
    REQUIRE_THAT(found, ==, pattern(index / 3, 1) + 1);
  }
  if (under_lazy_policy() || !is_preloaded()) REQUIRE_THAT(Counters::now().moved(), <, 4 * MiB);
  _exit(0);  // exit would bring all of it home
}

// The heap's own behaviour does not count: large blocks go back to the system when they are freed, and the
// driver's threads, whose arenas would each fill slowly, are two and share one.
CASE(long_run, keeps_memory_flat, .modes = ~mode::auto_gpu,
     .environment = "MALLOC_MMAP_THRESHOLD_=65536;MALLOC_ARENA_MAX=1;POCL_MAX_PTHREAD_COUNT=2",
     .timeout_seconds = 300) {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // one huge page would be more than the margin
  mock_gpu::choose();
  Subject lasting(128 * KiB);
  const auto run = [&](unsigned rounds) {
    for (unsigned round = 0; round < rounds; ++round) {
      Subject passing(64 * KiB * (2 + round % 3));
      for (Subject* subject : {&lasting, &passing}) subject->stir();
      if (round % 2) passing.rewrite(scattered(round, passing.words.size()));
      if (round % 8 == 0) lasting.rewrite(scattered(round, lasting.words.size()));
    }
    device().finish();
    return Footprint{};
  };
  const Footprint early = run(600), late = run(4000);
  printf("resident: %zu KiB, then %zu; on the device: %zu KiB, then %zu\n", early.resident / KiB,
         late.resident / KiB, early.on_device / KiB, late.on_device / KiB);
  REQUIRE_THAT(late.resident, <, early.resident + 1 * MiB);
  REQUIRE_THAT(late.mappings, <, early.mappings + 24);
  while (controls().live_bytes > early.on_device + 512 * KiB) sched_yield();  // as PoCL frees
  REQUIRE_FAULTS();
}
