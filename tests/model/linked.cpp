// A program of the linked API made of random steps, on three devices of two contexts. Uses stay open while
// other steps go on.
#include <gpuvm.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "mock_gpu/driver.h"
#include "model/bytes.h"
#include "support/harness/case.h"

namespace model {
namespace {

using namespace support;

constexpr unsigned device_count = 3, all_devices = GPUVM_ALL_DEVICES;
size_t unit = 64 * KiB;

struct Side : Device {
  explicit Side(const Device& device) : Device(device), staller(device) {}

  // The first is the one given to gpuvm_init, and the others have to be named.
  std::array<cl_command_queue, 3> queues{queue, with_new_queue().queue, with_new_queue().queue};
  Staller staller;
};

const std::vector<Side>& sides() {
  static const std::vector<Side>& opened = *[] {
    const Device first = Device::open();
    auto* all = new std::vector{Side(first), Side(first.with_new_queue()), Side(open_on_last_device())};
    void* queues[] = {(*all)[0].queue, (*all)[1].queue, (*all)[2].queue};
    REQUIRE_CL(gpuvm_init(device_count, queues, GPUVM_OPENCL));
    return all;
  }();
  return opened;
}

void finish_all_queues() {
  for (const Side& side : sides())
    for (cl_command_queue queue : side.queues) REQUIRE_CL(clFinish(queue));
}

void succeed(int code) {
  if (code != 0) throw Mismatch(std::string("a call failed: ") + gpuvm_error_detail());
}

struct OpenUse {
  unsigned device;
  cl_command_queue queue;
  Part part;
  int usage;
  bool writes;  // it, or a use that it nests with
};

struct Linked : HostBytes {
  bool is_whole(Part part) const { return part.size == plain.size(); }
  cl_mem buffer_on(unsigned device) const { return static_cast<cl_mem>(gpuvm_xlate(data, device)); }
  bool is_linked() const { return std::ranges::count(linked, true); }
  bool is_busy(Part part, bool to_write, cl_command_queue except_in = nullptr) const {
    return std::ranges::any_of(uses, [&](const OpenUse& use) {
      return use.queue != except_in && use.part.overlaps(part) && (to_write || use.writes);
    });
  }

  std::array<bool, device_count> linked{};
  std::array<cl_mem, device_count> buffers{};  // null for a managed link
  int flow = 0;
  std::vector<OpenUse> uses;
};

int call_begin(const Linked& array, const OpenUse& use) {
  uint8_t* const first = array.data + use.part.offset;
  const bool named = use.queue != sides()[use.device].queue;
  if (array.is_whole(use.part))
    return named ? gpuvm_kernel_begin_on(first, use.device, use.usage, use.queue)
                 : gpuvm_kernel_begin(first, use.device, use.usage);
  return named ? gpuvm_kernel_begin_range_on(first, use.part.size, use.device, use.usage, use.queue)
               : gpuvm_kernel_begin_range(first, use.part.size, use.device, use.usage);
}

int call_end(const Linked& array, const OpenUse& use) {
  uint8_t* const first = array.data + use.part.offset;
  const bool named = use.queue != sides()[use.device].queue;
  if (array.is_whole(use.part))
    return named ? gpuvm_kernel_end_on(first, use.device, use.queue) : gpuvm_kernel_end(first, use.device);
  return named ? gpuvm_kernel_end_range_on(first, use.part.size, use.device, use.queue)
               : gpuvm_kernel_end_range(first, use.part.size, use.device);
}

class LinkedProgram final : public Machine {
 public:
  // The first three arrays share pages, and one of them has no page of its own.
  LinkedProgram() {
    arrays_[0].adopt(heap_.data() + 3, 3 * unit + 20);
    arrays_[1].adopt(arrays_[0].data + 3 * unit + 20, 100);
    arrays_[2].adopt(arrays_[1].data + 100, 2 * unit);
    arrays_[3].adopt(mapped_words(3 * unit).data(), 3 * unit);
    arrays_[4].adopt(gpuvm_alloc(2 * unit + 500), 2 * unit + 500);
  }

  ~LinkedProgram() override {
    for (Linked& array : arrays_) {
      gpuvm_unlink(array.data, all_devices);
      for (cl_mem buffer : array.buffers)
        if (buffer) clReleaseMemObject(buffer);
    }
    for (const Reading& reading : readings_) clReleaseMemObject(reading.copy);
    munmap(arrays_[3].data, 3 * unit);
    gpuvm_free(arrays_[4].data);
  }

  void step(Dice& dice) override {
    const size_t kind = dice.below(24), number = std::array{0, 0, 0, 3, 3, 1, 2, 4}[dice.below(8)];
    const unsigned device = dice.below(4) % device_count;
    Linked& array = arrays_[number];
    tell("array %zu, device %u:", number, device);
    if (kind < 7) return touch(array, dice);
    if (!array.linked[device]) link(array, device, dice);
    if (kind < 17) return begin(array, device, dice, kind < 14);
    if (!array.uses.empty()) return end(array, dice.below(array.uses.size()));
    if (kind < 20) return prefetch(array, device, any_part(dice, array.plain.size()));
    if (kind < 22) return unlink(array, device);
    if (!array.flow) discard(array, device, kind == 22 && array.buffers[device]);
  }

  void check_everything() override {
    for (Linked& array : arrays_)
      while (!array.uses.empty()) end(array, 0);
    for (const Linked& array : arrays_) array.check();
    finish_all_queues();
    for (const Reading& reading : readings_) {
      tell("check what a kernel read on device %u", reading.device);
      expect_equal(contents(sides()[reading.device], reading.copy).data(), reading.expected.data(),
                   reading.expected.size());
    }
  }

 private:
  // What a kernel saw. Looking at once would make the host wait for the queue.
  struct Reading {
    unsigned device;
    cl_mem copy;
    Bytes expected;
  };

  static void touch(Linked& array, Dice& dice) {
    const HostBytes::Way way = HostBytes::any_way(dice);
    const Part part = any_part(dice, array.plain.size());
    if (!array.is_busy(part, HostBytes::writes(way))) array.touch(way, part);
  }

  static void link(Linked& array, unsigned device, Dice& dice) {
    const bool first = !array.is_linked(), managed = dice.one_in(3);
    if (first)
      array.flow =
          std::array<int, 8>{0, 0, 0, 0, 0, 0, GPUVM_HOST_TO_DEVICE, GPUVM_DEVICE_TO_HOST}[dice.below(8)];
    const bool on_device = dice.one_in(3) && first && !managed && !array.flow;
    tell("  link: managed %d, on the device %d, flow %#x", managed, on_device, array.flow);
    Bytes there = noise(array.plain.size());
    if (!managed)
      array.buffers[device] = sides()[device].buffer(there.size(), CL_MEM_COPY_HOST_PTR, there.data());
    succeed(
        gpuvm_link(array.data, there.size(), device, array.buffers[device],
                   (on_device ? GPUVM_ON_DEVICE : GPUVM_ON_HOST) | (managed ? GPUVM_MANAGED : 0) | array.flow));
    if (on_device) array.plain = there;
    array.linked[device] = true;
  }

  static void unlink(Linked& array, unsigned device) {
    tell("  unlink");
    succeed(gpuvm_unlink(array.data, device));
    if (array.buffers[device]) clReleaseMemObject(std::exchange(array.buffers[device], nullptr));
    array.linked[device] = false;
  }

  // Whichever side wins, its bytes are found by looking.
  static void discard(Linked& array, unsigned device, bool host_loses) {
    tell("  discard on the %s", host_loses ? "host" : "device");
    succeed(gpuvm_discard(array.data, host_loses ? GPUVM_ON_HOST : GPUVM_ON_DEVICE,
                          host_loses ? device : all_devices));
    if (host_loses) finish_all_queues();
    array.plain = host_loses ? contents(sides()[device], array.buffers[device])
                             : Bytes(array.data, array.data + array.plain.size());
  }

  // Open uses may take up all of the budget.
  bool has_room(int code) const {
    if (code == GPUVM_EDEVALLOC &&
        std::ranges::any_of(arrays_, [](const Linked& one) { return !one.uses.empty(); }))
      return false;
    return succeed(code), true;
  }

  void prefetch(Linked& array, unsigned device, Part part) const {
    tell("  prefetch %zu+%zu", part.offset, part.size);
    if (array.flow != GPUVM_DEVICE_TO_HOST)
      has_room(gpuvm_prefetch(array.data + part.offset, part.size, device));
  }

  void begin(Linked& array, unsigned device, Dice& dice, bool ends_at_once) {
    const bool ranged = dice.one_in(3) && array.flow != GPUVM_DEVICE_TO_HOST;
    const Part part = ranged ? any_part(dice, array.plain.size()) : Part{0, array.plain.size()};
    int usage =
        std::array{GPUVM_READ_WRITE, GPUVM_READ_ONLY, GPUVM_READ_WRITE, GPUVM_WRITE_ONLY}[dice.below(4)];
    if (array.flow) usage = array.flow == GPUVM_HOST_TO_DEVICE ? GPUVM_READ_ONLY : GPUVM_WRITE_ONLY;
    const bool writes = usage != GPUVM_READ_ONLY || array.is_busy(part, false);
    const size_t queue = dice.below(4) % 3;
    const OpenUse opened{device, sides()[device].queues[queue], part, usage, writes};
    if (array.is_busy(part, writes, opened.queue)) return;
    tell("  begin %zu+%zu, usage %#x, queue %zu", part.offset, part.size, usage, queue);
    if (!has_room(call_begin(array, opened))) return;
    for (OpenUse& use : array.uses) use.writes |= writes && use.part.overlaps(part);
    array.uses.push_back(opened);
    if (dice.one_in(3)) clReleaseEvent(sides()[device].staller.stall(opened.queue));
    if (usage == GPUVM_WRITE_ONLY) write_on_device(array, opened, part);
    if (ends_at_once) end(array, array.uses.size() - 1);
  }

  void end(Linked& array, size_t index) {
    const OpenUse use = array.uses[index];
    const Part part = use.part;
    tell("  kernel and end %zu+%zu on device %u", part.offset, part.size, use.device);
    array.uses.erase(array.uses.begin() + static_cast<ptrdiff_t>(index));
    if (use.usage != GPUVM_WRITE_ONLY) read_on_device(array, use);
    if (use.usage == GPUVM_READ_WRITE)
      write_on_device(array, use, {part.offset + readings_.size() % 2 * (part.size / 2), (part.size + 1) / 2});
    succeed(call_end(array, use));
  }

  // Copies stand in for kernels, since they can name any bytes.
  static void write_on_device(Linked& array, const OpenUse& use, Part part) {
    Bytes result = noise(part.size);
    cl_mem source = sides()[use.device].buffer(part.size, CL_MEM_COPY_HOST_PTR, result.data());
    REQUIRE_CL(clEnqueueCopyBuffer(use.queue, source, array.buffer_on(use.device), 0, part.offset, part.size, 0,
                                   nullptr, nullptr));
    REQUIRE_CL(clReleaseMemObject(source));
    memcpy(&array.plain[part.offset], result.data(), part.size);
  }

  void read_on_device(const Linked& array, const OpenUse& use) {
    const Part part = use.part;
    cl_mem copy = sides()[use.device].buffer(part.size);
    REQUIRE_CL(clEnqueueCopyBuffer(use.queue, array.buffer_on(use.device), copy, part.offset, 0, part.size, 0,
                                   nullptr, nullptr));
    readings_.push_back({use.device, copy, {&array.plain[part.offset], array.plain.data() + part.end()}});
  }

  Bytes heap_ = (sides(), Bytes(5 * unit + 200));
  std::array<Linked, 5> arrays_;
  std::vector<Reading> readings_;
};

void check_linked(unsigned sequences) {
  // With the preload library too, its one runtime has to serve both ways in.
  check_sequences([]() -> std::unique_ptr<Machine> { return std::make_unique<LinkedProgram>(); },
                  is_preloaded() ? sequences / 4 : sequences);
  REQUIRE_THAT(Counters::now().faults, >, 0);
}

}  // namespace

CASE(linked, equals_plain_bytes, .modes = mode::linked | mode::preloaded,
     .environment = "GPUVM_AUDIT=1;POCL_DEVICES=pthread pthread;GPUVM_DEVICE_BUDGET=330K",
     .timeout_seconds = 300) {
  check_linked(600);
  REQUIRE_THAT(Counters::now().evictions, >, 0);
}

CASE(linked, equals_plain_bytes_on_a_discrete_gpu, .modes = mode::linked | mode::preloaded,
     .environment = "GPUVM_AUDIT=1", .timeout_seconds = 300) {
  mock_gpu::choose();
  unit = 704 * KiB;
  check_linked(80);
}

}  // namespace model
