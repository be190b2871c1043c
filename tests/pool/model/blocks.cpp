// Random calls of the allocator, changes to pages, and transfers, against plain bytes.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>
#include <thread>

#include "model/schedule.h"
#include "pool/gpu.h"

namespace model {
namespace {

using namespace pool;

// On small pages, and on a huge one. Each has sizes beside it that share its blocks.
constexpr std::array<size_t, 6> array_sizes{600 * KiB,     2 * MiB,        600 * KiB + 1001,
                                            2 * MiB - 999, 570 * KiB + 12, 2 * MiB + 5};
constexpr size_t buffer_bytes = 2 * MiB + 64 * KiB;

std::atomic<unsigned> blocks_seen = 0;

// A machine's own, since a kernel's arguments are not thread-safe.
struct Lane {
  explicit Lane(const Device& device)
      : queues{device.with_new_queue(), device.with_new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)},
        staller(device) {}

  std::array<Device, 2> queues;
  Staller staller;
};

class Blocks final : public Machine {
 public:
  explicit Blocks(const Lane& lane) : lane_(lane), on_device_(noise(buffer_bytes)) {
    buffer_ = lane.queues[0].buffer(buffer_bytes, CL_MEM_COPY_HOST_PTR, on_device_.data());
    for (size_t array = 0; array < arrays_.size(); ++array) allocate(arrays_[array], 0, array_sizes[array]);
  }

  ~Blocks() override {
    schedule_.finish();
    for (const Allocation& array : arrays_) free(array.data);
    clReleaseMemObject(buffer_);
  }

  void step(Dice& dice) override {
    const size_t kind = dice.below(32), number = dice.below(arrays_.size()), queue = dice.below(3) / 2;
    tell("array %zu, queue %zu:", number, queue);
    Allocation& array = arrays_[number];
    const Device& device = lane_.queues[queue];
    if (kind < 6) return touch(array, dice);
    if (kind < 18) return transfer(kind % 2, device, array, dice);
    if (kind < 20) return run_kernel(device);
    if (kind < 21) return tell("  stall"), schedule_.note(device.queue, lane_.staller.stall(device.queue), {});
    if (kind < 22) return check_buffer();
    schedule_.wait({&array, true});
    if (kind < 28) return replace(array, dice);
    if (kind < 29) return resize(array, array_sizes[dice.below(array_sizes.size())]);
    if (kind < 31) return change_pages(array, dice);
    give_to_child(array);
  }

  void check_everything() override {
    schedule_.finish();
    for (const Allocation& array : arrays_) array.check();
    check_buffer();
  }

 private:
  // The plain bytes cover all that is usable.
  struct Allocation : HostBytes {
    size_t asked_for = 0;
  };

  static void allocate(Allocation& array, size_t way, size_t size) {
    constexpr const char* names[] = {"malloc", "calloc", "memalign"};
    tell("  %s %zu", names[way], size);
    void* const memory = way == 0 ? malloc(size) : way == 1 ? calloc(size, 1) : memalign(page_bytes, size);
    blocks_seen += is_block(memory);
    array.asked_for = size;
    array.data = static_cast<uint8_t*>(memory);
    array.plain.assign(way == 1 ? size : 0, 0);
    write_the_rest(array);
  }

  static void write_the_rest(Allocation& array) {
    const size_t known = array.plain.size();
    const Bytes rest = noise(malloc_usable_size(array.data) - known);
    std::ranges::copy(rest, array.data + known);
    array.plain.insert(array.plain.end(), rest.begin(), rest.end());
  }

  static void replace(Allocation& array, Dice& dice) {
    if (dice.one_in(2)) tell("  check"), array.check();
    if (dice.one_in(8))
      tell("  free on another thread"), std::thread(free, array.data).join();
    else
      free(array.data);
    const size_t way = dice.below(3);
    allocate(array, way, array_sizes[dice.below(array_sizes.size())]);
  }

  static void resize(Allocation& array, size_t size) {
    tell("  realloc %zu", size);
    array.data = static_cast<uint8_t*>(realloc(array.data, array.asked_for = size));
    array.plain.resize(std::min(array.plain.size(), size));
    write_the_rest(array);
  }

  static void change_pages(Allocation& array, Dice& dice) {
    const size_t skipped = -reinterpret_cast<uintptr_t>(array.data) % page_bytes, way = dice.below(5);
    const Part pages = any_part(dice, (array.asked_for - skipped) / page_bytes);
    const size_t offset = skipped + pages.offset * page_bytes, size = pages.size * page_bytes;
    uint8_t* const first = array.data + offset;
    constexpr const char* names[] = {"discard", "protect", "advise huge pages for", "keep from children",
                                     "lock"};
    tell("  %s %zu+%zu", names[way], offset, size);
    switch (way) {
      case 0: memset(&array.plain[offset], 0, size); return REQUIRE(madvise(first, size, MADV_DONTNEED) == 0);
      case 1:
        return REQUIRE(!mprotect(first, size, PROT_NONE) && !mprotect(first, size, PROT_READ | PROT_WRITE));
      case 2: return void(madvise(first, size, MADV_HUGEPAGE));
      case 3: return REQUIRE(!madvise(first, size, MADV_DONTFORK) && !madvise(first, size, MADV_DOFORK));
      default: mlock(first, size), munlock(first, size);
    }
  }

  static void give_to_child(const Allocation& array) {
    tell("  a child reads, overwrites and frees");
    const pid_t child = fork();
    if (child == 0) {
      const bool is_equal = memcmp(array.data, array.plain.data(), array.plain.size()) == 0;
      free(memset(array.data, 1, array.asked_for));
      const ConstWords zeroes(static_cast<Word*>(calloc(array.asked_for, 1)), words_in(array.asked_for));
      _exit(!is_equal || !is_zero(zeroes));
    }
    if (int status = -1; waitpid(child, &status, 0) != child || status != 0)
      throw Mismatch("a child found other bytes");
  }

  void touch(Allocation& array, Dice& dice) {
    const HostBytes::Way way = HostBytes::any_way(dice);
    const Part part = dice.one_in(3) ? Part{0, array.asked_for} : any_part(dice, array.plain.size());
    schedule_.wait({&array, HostBytes::writes(way), part});
    array.touch(way, part);
  }

  void transfer(bool up, const Device& device, Allocation& array, Dice& dice) {
    const size_t whole = std::min(dice.one_in(8) ? array.plain.size() : array.asked_for, buffer_bytes);
    const Part part = dice.one_in(3) ? any_part(dice, whole) : Part{0, whole};
    const size_t offset = dice.one_in(3) ? dice.below(buffer_bytes - part.size + 1) : 0;
    const bool blocks = !dice.below(2);
    tell("  %s %s %zu+%zu at %zu", blocks ? "blocking" : "queued", up ? "upload" : "download", part.offset,
         part.size, offset);
    const auto enqueue = [&](auto function) {
      schedule_.add(device.queue, blocks, {{&array, !up, part}, {buffer_, up}}, [&](auto... events) {
        return function(device.queue, buffer_, blocks, offset, part.size, array.data + part.offset, events...);
      });
    };
    up ? enqueue(clEnqueueWriteBuffer) : enqueue(clEnqueueReadBuffer);
    uint8_t *const host = &array.plain[part.offset], *const other = &on_device_[offset];
    memcpy(up ? other : host, up ? host : other, part.size);
  }

  void run_kernel(const Device& device) {
    tell("  kernel");
    const size_t items = words_in(buffer_bytes);
    set_arguments(device.stir_kernel, buffer_);
    schedule_.add(device.queue, false, {{buffer_, true}}, [&](auto... events) {
      return clEnqueueNDRangeKernel(device.queue, device.stir_kernel, 1, nullptr, &items, nullptr, events...);
    });
    stir(on_device_);
  }

  void check_buffer() {
    tell("  check the buffer");
    schedule_.wait({buffer_, true});
    expect_equal(contents(lane_.queues[0], buffer_).data(), on_device_.data(), buffer_bytes);
  }

  const Lane& lane_;
  std::array<Allocation, 3> arrays_;
  Bytes on_device_;
  cl_mem buffer_;
  Schedule schedule_;
};

void require_pool_was_used() {
  REQUIRE_IF_GPUVM(blocks_seen, >, 0);
  REQUIRE_IF_GPUVM(Counters::now().pinned, >, 0);
}

void run_threads() {
  constexpr unsigned threads = 4, steps = 150;
  const Gpu gpu;
  std::vector<std::jthread> running;
  for (unsigned seed = 1; seed <= threads; ++seed)
    running.emplace_back([seed, lane = Lane(gpu)] {
      std::mt19937 random(seed);
      Blocks machine(lane);
      for (unsigned step = 0; step < steps; ++step) {
        Dice::Numbers numbers;
        for (uint16_t& number : numbers) number = static_cast<uint16_t>(random());
        Dice dice(numbers);
        machine.step(dice);
      }
      machine.check_everything();
    });
  running.clear();
  require_pool_was_used();
}

constexpr Modes on_a_gpu = mode::plain | mode::lazy | mode::auto_gpu;

}  // namespace

CASE(blocks, equal_plain_bytes, .modes = on_a_gpu, .environment = "GPUVM_AUDIT=1", .timeout_seconds = 300) {
  static const Lane& lane = *new Lane(Gpu());
  check_sequences([]() -> std::unique_ptr<Machine> { return std::make_unique<Blocks>(lane); },
                  under_gpuvm() ? 16 : 4);
  require_pool_was_used();
}

CASE(blocks, equal_plain_bytes_among_threads, .modes = on_a_gpu, .timeout_seconds = 300) { run_threads(); }

CASE(blocks, equal_plain_bytes_among_threads_while_they_expire, .modes = both_policies,
     .environment = "GPUVM_IDLE_MS=2;GPUVM_PIN_BUDGET=8M", .timeout_seconds = 300) {
  run_threads();
}

}  // namespace model
