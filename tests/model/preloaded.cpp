// A plain OpenCL program made of random steps, on four queues, two devices and two contexts.
#include <sys/mman.h>

#include <cstring>

#include "mock_gpu/driver.h"
#include "model/schedule.h"
#include "support/harness/case.h"

namespace model {
namespace {

using namespace support;

size_t array_bytes = 384 * KiB;

struct Queues {
  Queues() {
    const Device first = Device::open(), second = open_on_last_device();
    const auto offered =
        info<cl_command_queue_properties>(clGetDeviceInfo, first.id, CL_DEVICE_QUEUE_PROPERTIES);
    all = {first, first.with_new_queue(),
           first.with_new_queue(offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE), second};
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
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer)
      create_buffer(buffer, noise(array_bytes).data());
  }

  ~Preloaded() override {
    schedule_.finish();
    for (size_t array = 0; array < arrays_.size(); ++array) deallocate(array);
    for (const Buffer& buffer : buffers_) clReleaseMemObject(buffer.memory);
  }

  void step(Dice& dice) override {
    const size_t kind = dice.below(40), array = dice.below(6) / 2 * dice.below(2), buffer = dice.below(6) % 4;
    const size_t queue = buffer == apart ? 3 : dice.below(4) % 3;
    tell("array %zu, buffer %zu, queue %zu:", array, buffer, queue);
    const Device& device = queues().all[queue];
    if (kind < 9) return touch(arrays_[array], dice);
    if (kind < 27) return transfer(kind % 2, device, arrays_[array], buffers_[buffer], dice);
    if (kind < 30) return run_kernel(device, buffer);
    if (kind < 32) return fill_part(device, buffers_[buffer], any_part(dice, array_bytes));
    if (kind < 35)
      return tell("  stall"),
             schedule_.note(device.queue, queues().stallers[buffer == apart].stall(device.queue), {});
    if (kind < 37) return check_buffer(buffer);
    if (kind < 38) return replace_array(array, dice.below(3));
    if (kind < 39) return replace_buffer(buffer, arrays_[array]);
    tell("  user event"), schedule_.close_gate(device.queue);
  }

  void check_everything() override {
    schedule_.finish();
    for (const HostBytes& array : arrays_) array.check();
    for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) check_buffer(buffer);
  }

 private:
  struct Buffer {
    cl_mem memory;
    Bytes plain;
  };

  static constexpr size_t mapped = 1;  // the array that is not in the heap
  static constexpr size_t read_only = 2,
                          apart = 3;  // buffers: closed to kernels' writes, and in the other context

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

  void create_buffer(size_t buffer, uint8_t* bytes, const uint8_t* plain = nullptr) {
    const cl_mem_flags flags =
        CL_MEM_COPY_HOST_PTR | (buffer == read_only ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE);
    if (!plain) plain = bytes;
    buffers_[buffer] = {home_of(buffer).buffer(array_bytes, flags, bytes), {plain, plain + array_bytes}};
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
    create_buffer(buffer, host.data, host.plain.data());
  }

  void touch(HostBytes& host, Dice& dice) {
    const HostBytes::Way way = HostBytes::any_way(dice);
    const Part part = any_part(dice, array_bytes);
    schedule_.wait({&host, HostBytes::writes(way), part});
    host.touch(way, part);
  }

  // Mostly one of a few windows, so that transfers repeat.
  static Part any_window(Dice& dice) {
    const Part all{0, array_bytes}, odd{1001, array_bytes / 2}, upper{array_bytes / 3, array_bytes / 3 * 2};
    return std::array{all, all, all, odd, upper, any_part(dice, array_bytes)}[dice.below(6)];
  }

  void transfer(bool up, const Device& device, HostBytes& host, Buffer& buffer, Dice& dice) {
    const Part part = any_window(dice);
    const size_t offset = dice.one_in(4) ? array_bytes - part.size : part.offset;
    const bool blocks = !dice.below(2);
    constexpr size_t pitch = 5000;
    const size_t rows = dice.one_in(6) ? part.size / pitch : 0, row_bytes = rows ? pitch - 999 : part.size;
    tell("  %s %zu+%zu at %zu, %zu rows, blocking %d", up ? "upload" : "download", part.offset, part.size,
         offset, rows, blocks);
    const size_t origin[] = {offset % pitch, offset / pitch, 0}, zero[3] = {}, region[] = {row_bytes, rows, 1};
    const auto enqueue = [&](auto linear, auto rect, auto... events) {
      uint8_t* const first = host.data + part.offset;
      if (!rows) return linear(device.queue, buffer.memory, blocks, offset, part.size, first, events...);
      return rect(device.queue, buffer.memory, blocks, origin, zero, region, pitch, 0, pitch, 0, first,
                  events...);
    };
    schedule_.add(device.queue, blocks, {{&host, !up, part}, {buffer.memory, up}}, [&](auto... events) {
      return up ? enqueue(clEnqueueWriteBuffer, clEnqueueWriteBufferRect, events...)
                : enqueue(clEnqueueReadBuffer, clEnqueueReadBufferRect, events...);
    });
    for (size_t row = 0; row < std::max<size_t>(rows, 1); ++row) {
      uint8_t *const here = &host.plain[part.offset + row * pitch], *const there =
                                                                        &buffer.plain[offset + row * pitch];
      memcpy(up ? there : here, up ? here : there, row_bytes);
    }
  }

  void run_kernel(const Device& device, size_t number) {
    tell("  kernel");
    Buffer& buffer = buffers_[number == read_only ? 0 : number];
    const size_t items = words_in(array_bytes);
    set_arguments(device.stir_kernel, buffer.memory);
    schedule_.add(device.queue, false, {{buffer.memory, true}}, [&](auto... events) {
      return clEnqueueNDRangeKernel(device.queue, device.stir_kernel, 1, nullptr, &items, nullptr, events...);
    });
    stir(buffer.plain);
  }

  void fill_part(const Device& device, Buffer& buffer, Part part) {
    tell("  fill %zu+%zu", part.offset, part.size);
    const uint8_t value = noise(1)[0];
    schedule_.add(device.queue, false, {{buffer.memory, true}}, [&](auto... events) {
      return clEnqueueFillBuffer(device.queue, buffer.memory, &value, 1, part.offset, part.size, events...);
    });
    memset(&buffer.plain[part.offset], value, part.size);
  }

  void check_buffer(size_t number) {
    tell("  check buffer %zu", number);
    const Buffer& buffer = buffers_[number];
    schedule_.open_gate();
    schedule_.wait({buffer.memory, true});
    expect_equal(contents(home_of(number), buffer.memory).data(), buffer.plain.data(), array_bytes);
  }

  std::array<HostBytes, 3> arrays_;
  std::array<Buffer, 4> buffers_{};
  Schedule schedule_;
  size_t growth_ = 0;
};

void check_preloaded(unsigned sequences) {
  // Without gpuvm, a few sequences show that the model itself is right.
  check_sequences([]() -> std::unique_ptr<Machine> { return std::make_unique<Preloaded>(); },
                  under_lazy_policy() ? sequences : sequences / 4);
  REQUIRE_IF_LAZY(Counters::now().faults, >, 0);
  REQUIRE_IF_LAZY(Counters::now().deferred, >, 0);
}

}  // namespace

CASE(preloaded, equals_plain_bytes, .modes = ~(mode::linked | mode::auto_gpu),
     .environment = "GPUVM_AUDIT=1;POCL_DEVICES=pthread pthread", .timeout_seconds = 300) {
  check_preloaded(400);
}

CASE(preloaded, equals_plain_bytes_when_evicting, .modes = ~(mode::linked | mode::auto_gpu),
     .environment = "GPUVM_AUDIT=1;GPUVM_DEVICE_BUDGET=600K", .timeout_seconds = 300) {
  check_preloaded(200);
  REQUIRE_IF_LAZY(Counters::now().evictions, >, 0);
}

CASE(preloaded, equals_plain_bytes_on_a_discrete_gpu, .modes = ~mode::linked, .environment = "GPUVM_AUDIT=1",
     .timeout_seconds = 300) {
  mock_gpu::choose();
  array_bytes = 2304 * KiB;
  check_preloaded(under_lazy_policy() ? 20 : 80);
}

}  // namespace model
