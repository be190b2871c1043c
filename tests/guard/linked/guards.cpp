// The guards in an executable that links libgpuvm.so: alone in the linked mode, behind the preload in the
// others.
#include <dlfcn.h>
#include <gpuvm.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <thread>

#include "guard/fixtures.h"

using namespace support;

namespace {

const Suite suite(mode::linked | mode::preloaded);

struct Linked : Device {
  explicit Linked(size_t bytes = array_bytes)
      : Device(Device::open()), data(buffer(bytes)), words(heap_words(bytes)) {
    void* queues[] = {queue};
    REQUIRE_THAT(gpuvm_init(1, queues, GPUVM_OPENCL), ==, 0);
    REQUIRE_THAT(gpuvm_link(words.data(), bytes, 0, data, GPUVM_ON_HOST), ==, 0);
  }

  template <class Launch>
  void use(int flags, Launch launch) const {
    REQUIRE_THAT(gpuvm_kernel_begin(words.data(), 0, flags), ==, 0);
    launch();
    REQUIRE_THAT(gpuvm_kernel_end(words.data(), 0), ==, 0);
  }

  // Leaves the pattern on the device alone.
  Words compute(Word seed) const {
    const Counters before = Counters::now();
    use(GPUVM_READ_WRITE, [&] { fill(data, seed); });
    REQUIRE(under_gpuvm());
    REQUIRE_THAT(before.since().downloaded, <=, edge_bytes);
    return words;
  }

  cl_mem data;
  Words words;
};

}  // namespace

CASE(linked, result_is_written_to_a_file) {
  const Linked array;
  const ScratchFile file;
  REQUIRE(write(file.descriptor, array.compute(1).data(), array_bytes) == array_bytes && holds(file.view, 1));
}

CASE(linked, input_is_read_from_a_stream) {
  const Linked array;
  const ScratchFile file;
  fill(file.view, 2);
  REQUIRE(fread(array.compute(1).data(), 1, array_bytes, fdopen(file.descriptor, "r")) == array_bytes);
  array.use(GPUVM_READ_ONLY, [&] { REQUIRE(array.holds(array.data, 2)); });
}

CASE(linked, small_block_is_freed_before_it_is_unlinked) {
  constexpr size_t bytes = 32 * KiB;
  const Linked array(bytes);
  free(array.compute(1).data());
  const Words reused = heap_words(bytes);
  REQUIRE_THAT(Counters::now().downloaded, <=, edge_bytes);
  REQUIRE(holds(fill(reused, 2), 2) && Counters::now().faults == 0);
}

CASE(linked, late_handler_gets_only_its_own_faults) {
  const Linked array;
  array.compute(1);
  install(SIGSEGV, escape_from_fault);
  REQUIRE(holds(array.words, 1) && write_is_caught(bad_address));
}

CASE(linked, reader_blocks_all_signals) {
  const Linked array;
  array.compute(1);
  std::thread([&] {
    change_mask(SIG_BLOCK, all_signals());
    REQUIRE(holds(array.words, 1) && is_blocked(SIGSEGV));
  }).join();
}

// The fetch needs the allocator's lock.
CASE(linked, handler_waits_for_an_allocator_in_front, .modes = mode::linked,
     .preload_before = "libguard_locking_malloc.so") {
  static Words result;
  static int calls = 0;
  const Linked array;
  signal(SIGALRM, [](int) { REQUIRE_THAT(result[middle], ==, pattern(middle, ++calls)); });
  const auto inside_next_malloc =
      reinterpret_cast<void (*)(void (*)())>(dlsym(RTLD_DEFAULT, "inside_next_malloc"));
  for (const auto allocate :
       {&malloc, &valloc, reinterpret_cast<decltype(&malloc)>(dlsym(RTLD_DEFAULT, "malloc"))}) {
    result = array.compute(calls + 1);
    inside_next_malloc([] { raise(SIGALRM); });
    void* volatile block = allocate(24);
    free(block);
  }
  REQUIRE(calls == 3 && Counters::now().faults >= 3);
}

// A timer finds a real one at any instruction.
static void interrupt_allocator() {
  static Words result;
  static std::atomic<Word> calls = 0;
  const Linked array;
  signal(SIGALRM, [](int) {
    REQUIRE_THAT(result[middle], ==, pattern(middle, calls + 1));
    ++calls;
  });
  for (Word round = 1; round <= 100; ++round) {
    result = array.compute(round);
    ualarm(200, 0);
    while (calls < round) {
      std::array<std::unique_ptr<char[]>, 64> blocks;
      for (auto& block : blocks) block.reset(new char[300 * KiB]);
    }
  }
  REQUIRE_THAT(Counters::now().faults, >=, 100);
}

#define IN_FRONT(name, library, settings)                                                  \
  CASE(linked, handler_waits_for_##name, .modes = mode::linked, .environment = (settings), \
       .preload_before = (library)) {                                                      \
    interrupt_allocator();                                                                 \
  }

IN_FRONT(jemalloc, "libjemalloc.so.2", "MALLOC_CONF=narenas:1,tcache:false")
IN_FRONT(tcmalloc, "libtcmalloc_minimal.so.4", "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES=0")
IN_FRONT(mimalloc, "libmimalloc.so.2", "")
IN_FRONT(tbb_proxy, "libtbbmalloc_proxy.so.2", "")

// No call of the program's reaches a guard, so gpuvm has to win its place back from a late handler, which
// then chains to what it found there.
CASE(linked, loaded_after_libc, .preload_before = "libc.so.6") {
  const Linked array;
  array.compute(1);
  static struct sigaction found;
  static int chained;
  REQUIRE(holds(array.words, 1));
  install(SIGSEGV, escape_from_fault);
  REQUIRE(holds(array.compute(2), 2));
  found = install(SIGSEGV, [](int signal, siginfo_t* info, void* context) {
    ++chained;
    found.sa_sigaction(signal, info, context);
  });
  REQUIRE(holds(array.compute(3), 3) && chained == 0 && write_is_caught(bad_address) && chained == 1);

  void* library = dlopen("libgpuvm.so.0", RTLD_NOW | RTLD_NOLOAD);
  timespec now{};
  REQUIRE(reinterpret_cast<decltype(&clock_gettime)>(dlsym(library, "clock_gettime"))(CLOCK_REALTIME, &now) ==
          0);
}

CASE(linked, real_crash, .dies_of = SIGSEGV) {
  const Linked array;
  REQUIRE(holds(array.compute(1), 1));
  signal(SIGSEGV, SIG_DFL);
  *bad_address = 0;
}

CASE(linked, result_outlives_its_sub_device, .environment = "MALLOC_PERTURB_=165") {
  cl_device_id part = new_sub_device();
  cl_context context = create(clCreateContext, nullptr, 1, &part, nullptr, nullptr);
  cl_command_queue queue = create(clCreateCommandQueue, context, part, 0);
  cl_mem data = create(clCreateBuffer, context, 0, array_bytes, nullptr);
  const Words words = heap_words(array_bytes);
  const Word value = 7;
  void* queues[] = {queue};
  REQUIRE_THAT(gpuvm_init(1, queues, GPUVM_OPENCL), ==, 0);
  REQUIRE_THAT(gpuvm_link(words.data(), array_bytes, 0, data, GPUVM_ON_HOST), ==, 0);
  const Counters before = Counters::now();
  REQUIRE_THAT(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE), ==, 0);
  REQUIRE_CL(clEnqueueFillBuffer(queue, data, &value, sizeof value, 0, array_bytes, 0, nullptr, nullptr));
  REQUIRE_THAT(gpuvm_kernel_end(words.data(), 0), ==, 0);
  REQUIRE_THAT(before.since().downloaded, <=, edge_bytes);
  REQUIRE_CL(clReleaseCommandQueue(queue));
  REQUIRE_CL(clReleaseDevice(part));
  REQUIRE(words[words.size() / 2] == value);
}
