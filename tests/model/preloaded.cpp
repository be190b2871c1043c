// A plain OpenCL program made of random steps, on two devices, two contexts and five queues, and in
// contexts that come and go.
#include <sys/mman.h>

#include <cstring>

#include "mock_gpu/driver.h"
#include "model/transfer.h"
#include "support/harness/case.h"

namespace model {
namespace {

using namespace support;

constexpr Modes opencl_program = mode::plain | mode::preloaded;

size_t array_bytes = 384 * KiB;
uint64_t deferred_apart = 0, deferred_in_passing = 0;  // in the second context, and in the short-lived ones

struct Queues {
  Queues() {
    const Device first = Device::open(), second = open_on_last_device();
    const auto out_of_order =
        info<cl_command_queue_properties>(clGetDeviceInfo, first.id, CL_DEVICE_QUEUE_PROPERTIES) &
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    all = {first, first.with_new_queue(), first.with_new_queue(out_of_order), second,
           second.with_new_queue(out_of_order)};
    stallers = {Staller(first), Staller(second)};
  }

  std::vector<Device> all;
  std::vector<Staller> stallers;
};

const Queues& queues() {
  static const Queues& opened = *new Queues;
  return opened;
}

class Preloaded final : public Machine {
 public:
  Preloaded() {
    for (size_t array = 0; array < arrays_.size(); ++array) allocate(array);
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
      Bytes bytes = noise(array_bytes);
      create_buffer(buffer, bytes.data(), bytes);
    }
  }

  ~Preloaded() override {
    schedule_.finish();
    for (size_t array = 0; array < arrays_.size(); ++array) deallocate(array);
    for (const DeviceBytes& buffer : buffers_) clReleaseMemObject(buffer.memory);
  }

  void step(Dice& dice) override {
    const size_t kind = dice.below(43), array = dice.below(6) / 2 * dice.below(2), buffer = dice.below(7) % 5;
    const size_t queue = any_queue(buffer, dice.below(4));
    tell("array %zu, buffer %zu, queue %zu:", array, buffer, queue);
    const Device& device = queues().all[queue];
    HostBytes& host = arrays_[array];
    if (kind < 9) return touch(host, dice);
    if (kind < 27) return transfer(kind % 2, device, host, buffer, dice);
    if (kind < 30) return run_kernel(device, buffer == image ? 0 : buffer);
    if (kind < 32 && buffer == image) return copy_to_image(device, buffers_[0]);
    if (kind < 32) return fill_part(device, buffers_[buffer], any_part(dice, array_bytes));
    if (kind < 35) return stall(device, buffer);
    if (kind < 37) return check_buffer(buffer);
    if (kind < 38) return replace_array(array, dice.below(3));
    if (kind < 39) return replace_buffer(buffer, host);
    if (kind < 41) return relay(device, host, buffer, dice);
    if (kind < 42) return visit_new_context(host, arrays_[dice.below(3)]);
    if (is_oclgrind(device)) return;  // its clFlush spins until the event is set
    tell("  user event"), schedule_.close_gate(device.queue);
  }

  void check_everything() override {
    schedule_.finish();
    for (const HostBytes& array : arrays_) array.check();
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) check_buffer(buffer);
  }

 private:
  static constexpr size_t mapped = 1;  // the array that is not in the heap
  // Buffers: one that kernels write although it is read-only, one in the other context, and an image.
  static constexpr size_t read_only = 2, apart = 3, image = 4;

  static size_t any_queue(size_t buffer, size_t number) {
    return buffer == apart ? 3 + number / 3 : number % 3;
  }
  static const Device& home_of(size_t buffer) { return queues().all[buffer == apart ? 3 : 0]; }

  void allocate(size_t array) {
    arrays_[array].adopt((array == mapped ? mapped_words : heap_words)(array_bytes).data(), array_bytes);
  }

  void deallocate(size_t array) {
    if (array == mapped)
      munmap(arrays_[array].data, array_bytes);
    else
      free(arrays_[array].data);
  }

  void create_buffer(size_t buffer, uint8_t* source, const Bytes& plain) {
    const cl_mem_flags flags = buffer == read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    buffers_[buffer] = DeviceBytes::create(home_of(buffer), buffer == image, flags, source, plain);
  }

  void replace_array(size_t array, bool keep_bytes) {
    tell(keep_bytes ? "  realloc, or drop the middle pages" : "  free and allocate");
    HostBytes& host = arrays_[array];
    schedule_.wait({&host, true});
    if (!keep_bytes) return deallocate(array), allocate(array);
    if (array != mapped) {
      host.data = static_cast<uint8_t*>(realloc(host.data, array_bytes + ++growth_ % 4 * 64 * KiB));
      return;
    }
    REQUIRE(madvise(host.data + array_bytes / 4, array_bytes / 2, MADV_DONTNEED) == 0);
    memset(&host.plain[array_bytes / 4], 0, array_bytes / 2);
  }

  void replace_buffer(size_t buffer, HostBytes& host) {
    tell("  new buffer from the array");
    schedule_.wait({&host, false});
    REQUIRE_CL(clReleaseMemObject(buffers_[buffer].memory));
    create_buffer(buffer, host.data, host.plain);
  }

  void touch(HostBytes& host, Dice& dice) {
    const HostBytes::Way way = HostBytes::any_way(dice);
    const Part part = any_part(dice, array_bytes);
    schedule_.wait({&host, HostBytes::writes(way), part});
    host.touch(way, part);
  }

  void transfer(bool up, const Device& device, HostBytes& host, size_t buffer, Dice& dice) {
    const Transfer transfer(dice, buffer == image, array_bytes);
    const Counters before = Counters::now();
    transfer.run(schedule_, device.queue, up, !dice.below(2), host, buffers_[buffer]);
    if (buffer == apart) deferred_apart += before.since().deferred;
  }

  // The upload is enqueued while the download has yet to run.
  void relay(const Device& device, HostBytes& host, size_t buffer, Dice& dice) {
    const Transfer transfer(dice, buffer == image, array_bytes);
    const size_t number = dice.below(12), target = buffer < apart ? number / 4 : buffer;
    stall(device, buffer);
    transfer.run(schedule_, device.queue, false, false, host, buffers_[buffer]);
    transfer.run(schedule_, queues().all[any_queue(target, number % 4)].queue, true, false, host,
                 buffers_[target]);
  }

  // The result outlives its context.
  void visit_new_context(const HostBytes& from, HostBytes& to) {
    tell("  copy to array %td in a new context", &to - arrays_.data());
    schedule_.wait({&from, false});
    schedule_.wait({&to, true});
    const Counters before = Counters::now();
    Device device{};
    device.id = queues().all[0].id;
    device.context = create(clCreateContext, nullptr, 1, &device.id, nullptr, nullptr);
    device.queue = create(clCreateCommandQueue, device.context, device.id, 0);
    cl_mem buffer = device.buffer(array_bytes, CL_MEM_COPY_HOST_PTR, from.data);
    REQUIRE_CL(
        clEnqueueReadBuffer(device.queue, buffer, CL_TRUE, 0, array_bytes, to.data, 0, nullptr, nullptr));
    to.plain = from.plain;
    REQUIRE_CL(clReleaseMemObject(buffer));
    REQUIRE_CL(clReleaseCommandQueue(device.queue));
    REQUIRE_CL(clReleaseContext(device.context));
    deferred_in_passing += before.since().deferred;
  }

  void stall(const Device& device, size_t buffer) {
    tell("  stall");
    schedule_.note(device.queue, queues().stallers[buffer == apart].stall(device.queue), {});
  }

  void copy_to_image(const Device& device, const DeviceBytes& from) {
    tell("  copy buffer 0 to the image");
    DeviceBytes& to = buffers_[image];
    constexpr size_t row = DeviceBytes::image_row_bytes;
    const size_t zero[3] = {}, region[] = {words_in(row), array_bytes / row, 1};
    schedule_.add(device.queue, false, {{to.memory, true}, {from.memory, false}}, [&](auto... events) {
      return clEnqueueCopyBufferToImage(device.queue, from.memory, to.memory, 0, zero, region, events...);
    });
    to.plain = from.plain;
  }

  void run_kernel(const Device& device, size_t number) {
    tell("  kernel");
    DeviceBytes& buffer = buffers_[number];
    const size_t items = words_in(array_bytes);
    set_arguments(device.stir_kernel, buffer.memory);
    schedule_.add(device.queue, false, {{buffer.memory, true}}, [&](auto... events) {
      return clEnqueueNDRangeKernel(device.queue, device.stir_kernel, 1, nullptr, &items, nullptr, events...);
    });
    stir(buffer.plain);
  }

  void fill_part(const Device& device, DeviceBytes& buffer, Part part) {
    tell("  fill %zu+%zu", part.offset, part.size);
    const uint8_t value = noise(1)[0];
    schedule_.add(device.queue, false, {{buffer.memory, true}}, [&](auto... events) {
      return clEnqueueFillBuffer(device.queue, buffer.memory, &value, 1, part.offset, part.size, events...);
    });
    memset(&buffer.plain[part.offset], value, part.size);
  }

  void check_buffer(size_t number) {
    tell("  check buffer %zu", number);
    const DeviceBytes& buffer = buffers_[number];
    schedule_.open_gate();
    schedule_.wait({buffer.memory, true});
    buffer.check(home_of(number));
  }

  std::array<HostBytes, 3> arrays_;
  std::array<DeviceBytes, 5> buffers_;
  Schedule schedule_;
  size_t growth_ = 0;
};

void check_preloaded(unsigned sequences) {
  // Without gpuvm, a few sequences show that the model itself is right.
  check_sequences([]() -> std::unique_ptr<Machine> { return std::make_unique<Preloaded>(); },
                  under_lazy_policy() ? sequences : sequences / 4);
  REQUIRE_IF_LAZY(Counters::now().faults, >, 0);
  Transfer::require_all_kinds_deferred();
  REQUIRE_IF_LAZY(deferred_apart, >, 0);
  REQUIRE_IF_LAZY(deferred_in_passing, >, 0);
}

}  // namespace

CASE(preloaded, equals_plain_bytes, .modes = opencl_program & ~mode::auto_gpu,
     .environment = "GPUVM_AUDIT=1;POCL_DEVICES=pthread pthread", .timeout_seconds = 300) {
  check_preloaded(320);
}

CASE(preloaded, equals_plain_bytes_when_evicting, .modes = opencl_program & ~mode::auto_gpu,
     .environment = "GPUVM_AUDIT=1;GPUVM_DEVICE_BUDGET=600K", .timeout_seconds = 300) {
  check_preloaded(160);
  REQUIRE_IF_LAZY(Counters::now().evictions, >, 0);
}

CASE(preloaded, equals_plain_bytes_on_a_discrete_gpu, .modes = opencl_program, .environment = "GPUVM_AUDIT=1",
     .timeout_seconds = 300) {
  mock_gpu::choose();
  mock_gpu::controls().ignores_image_offsets = true;
  array_bytes = 2304 * KiB;
  check_preloaded(under_lazy_policy() ? 20 : 64);
}

}  // namespace model
