// A plain CUDA program made of random steps, in two contexts and six streams, and in contexts that come and go.
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <utility>

#include "cuda/program/gpu.h"
#include "model/bytes.h"

namespace model {
namespace {

using namespace support;
using namespace support::cuda;

size_t cuda_bytes = 384 * KiB;
std::map<std::string, uint64_t> deferred_forms;

// The first four are streams of the primary context. The rest are in a context of its own, on the last device.
const std::vector<Gpu>& lanes() {
  static const auto& opened = *[] {
    const Gpu first(0, cuda_bytes);
    auto* all = new std::vector{first, first.in_new_stream(), first.in_new_stream(blocking),
                                first.in_stream(per_thread_stream)};
    all->push_back(Gpu::in_own_context(start_driver() - 1, cuda_bytes));
    all->push_back(all->back().in_new_stream());
    return all;
  }();
  return opened;
}

// Calls the synchronous function in the null stream, and else the asynchronous one.
template <class... Arguments>
void copy_in(const Gpu& lane, const char* synchronous, const char* asynchronous, Arguments... arguments) {
  const Counters before = Counters::now();
  if (lane.stream)
    CUDA(asynchronous, arguments..., lane.stream);
  else
    CUDA(synchronous, arguments...);
  deferred_forms[lane.stream ? asynchronous : synchronous] += before.since().deferred;
}

class CudaProgram final : public Machine {
 public:
  CudaProgram() {
    for (size_t array = 0; array < arrays_.size(); ++array) allocate(array);
    for (size_t number = 0; number < buffers_.size(); ++number) create_buffer(number);
  }

  ~CudaProgram() override {
    for (size_t array = 0; array < arrays_.size(); ++array) deallocate(array);
    for (Buffer& buffer : buffers_) free_buffer(buffer);
  }

  void step(Dice& dice) override {
    const size_t kind = dice.below(48), array = dice.below(6) / 2 * dice.below(2), number = dice.below(7) % 4;
    const size_t choice = dice.below(4), lane_number = number == apart ? 4 + choice % 2 : choice;
    tell("array %zu, buffer %zu, stream %zu:", array, number, lane_number);
    const Gpu& lane = lanes()[lane_number];
    Array& host = arrays_[array];
    Buffer& buffer = buffers_[number];
    if (kind < 9) return touch(host, dice);
    if (kind < 27) return transfer(kind % 2, lane, host, buffer, dice);
    if (kind < 30) return run_kernel(lane, buffer);
    if (kind < 32) return set_part(lane, buffer, any_part(dice, cuda_bytes));
    if (kind < 35) return tell("  stall"), lane.make_current(), void(lane.dawdle(500));
    if (kind < 37) return check_buffer(buffer);
    if (kind < 38) return replace_array(array);
    if (kind < 39) return tell("  new buffer"), free_buffer(buffer), create_buffer(number);
    if (kind < 42) return call_on_host(lane, host, any_part(dice, cuda_bytes), dice.one_in(2));
    if (kind < 44) return copy_between_arrays(lane, host, arrays_[(array + 1 + dice.below(2)) % 3], dice);
    if (kind < 45) return toggle_registration(host);
    if (kind < 46) return copy_buffer(lane, buffer, buffers_[number == apart ? apart : dice.below(apart)]);
    if (kind < 47) return dice.one_in(4) ? replay_upload(host, buffers_[0]) : void();
    visit_new_context(host, arrays_[dice.below(3)]);
  }

  void check_everything() override {
    for (Array& array : arrays_) await_idle(array), array.check();
    for (Buffer& buffer : buffers_) check_buffer(buffer);
    if (host_function_erred_) throw Mismatch("a host function found other bytes");
  }

 private:
  static constexpr size_t mapped = 1;  // the array that is not in the heap
  static constexpr size_t apart = 3;   // the buffer in the second context

  struct Array : HostBytes {
    const Gpu* user = nullptr;  // the stream that has yet to touch it
    bool is_registered = false;
  };

  struct Buffer {
    Address address = 0;
    Bytes plain;
    const Gpu* user = nullptr;  // the latest
  };

  static void await_idle(Array& array) {
    if (const Gpu* user = std::exchange(array.user, nullptr)) user->make_current(), user->finish();
  }

  // Orders the stream after the buffer's latest use, without making the host wait.
  static void use(const Gpu& lane, Buffer& buffer) {
    lane.make_current();
    const Gpu* const earlier = std::exchange(buffer.user, &lane);
    if (earlier == &lane) return;
    void* event = nullptr;
    CUDA("cuEventCreate", &event, 0U);
    CUDA("cuEventRecord", event, earlier->stream);
    CUDA("cuStreamWaitEvent", lane.stream, event, 0U);
    CUDA("cuEventDestroy_v2", event);
  }

  void allocate(size_t array) {
    arrays_[array].adopt((array == mapped ? mapped_words : heap_words)(cuda_bytes).data(), cuda_bytes);
  }

  void deallocate(size_t array) {
    Array& host = arrays_[array];
    await_idle(host);
    if (host.is_registered) toggle_registration(host);
    array == mapped ? void(munmap(host.data, cuda_bytes)) : free(host.data);
  }

  void replace_array(size_t array) {
    tell("  free and allocate");
    deallocate(array), allocate(array);
  }

  void create_buffer(size_t number) {
    const Gpu& home = lanes()[number == apart ? 4 : 0];
    home.make_current();
    buffers_[number] = {home.buffer(), noise(cuda_bytes), &home};
    CUDA("cuMemcpyHtoD_v2", buffers_[number].address, buffers_[number].plain.data(), cuda_bytes);
  }

  static void free_buffer(const Buffer& buffer) {
    buffer.user->make_current();
    buffer.user->finish();
    CUDA("cuMemFree_v2", buffer.address);
  }

  static void touch(Array& host, Dice& dice) {
    const HostBytes::Way way = HostBytes::any_way(dice);
    await_idle(host);
    host.touch(way, any_part(dice, cuda_bytes));
  }

  static void transfer(bool up, const Gpu& lane, Array& host, Buffer& buffer, Dice& dice) {
    const Part all{0, cuda_bytes}, odd{1001, cuda_bytes / 2}, upper{cuda_bytes / 3, cuda_bytes / 3 * 2};
    const Part part = std::array{all, all, all, odd, upper, any_part(dice, cuda_bytes)}[dice.below(6)];
    const size_t offset = dice.one_in(4) ? cuda_bytes - part.size : part.offset;
    constexpr size_t pitch = 5000;
    const size_t form = dice.below(part.size < 2 * pitch ? 3 : 5), narrowness = dice.below(5);
    const bool is_linear = form < 3;
    const size_t width = is_linear ? part.size : narrowness < 2 ? pitch : pitch - 100;
    const size_t rows = is_linear ? 1 : part.size / pitch / 2 * 2, host_pitch = narrowness < 4 ? width : pitch;
    tell("  %s in form %zu, %zu+%zu at %zu, %zu rows of %zu at pitch %zu", up ? "upload" : "download", form,
         part.offset, part.size, offset, rows, width, host_pitch);

    // A download follows the host functions of its own stream.
    if (up || host.user != &lane) await_idle(host);
    use(lane, buffer);
    const size_t depth = form == 4 ? 2 : 1;
    const Side3D here = on_host(host.data + part.offset, host_pitch, rows / depth);
    const Side3D there = on_device(buffer.address + offset, pitch, rows / depth);
    const Copy3D box{up ? here : there, up ? there : here, width, rows / depth, depth};
    const Copy2D rectangle = flattened(box);
    const Address to = up ? there.device : address_of(here.host),
                  from = up ? address_of(here.host) : there.device;
    if (form < 2 && up) copy_in(lane, "cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2", to, from, width);
    if (form < 2 && !up) copy_in(lane, "cuMemcpyDtoH_v2", "cuMemcpyDtoHAsync_v2", to, from, width);
    if (form == 2) copy_in(lane, "cuMemcpy", "cuMemcpyAsync", to, from, width);
    if (form == 3) copy_in(lane, "cuMemcpy2DUnaligned_v2", "cuMemcpy2DAsync_v2", &rectangle);
    if (form == 4) copy_in(lane, "cuMemcpy3D_v2", "cuMemcpy3DAsync_v2", &box);
    host.user = host.is_registered ? &lane : nullptr;

    for (size_t row = 0; row < rows; ++row) {
      uint8_t *const near = &host.plain[part.offset + row * host_pitch], *const far =
                                                                             &buffer
                                                                                  .plain[offset + row * pitch];
      memcpy(up ? far : near, up ? near : far, width);
    }
  }

  static void run_kernel(const Gpu& lane, Buffer& buffer) {
    tell("  kernel");
    use(lane, buffer);
    lane.stir(buffer.address);
    stir(buffer.plain);
  }

  static void set_part(const Gpu& lane, Buffer& buffer, Part part) {
    tell("  set %zu+%zu", part.offset, part.size);
    const uint8_t value = noise(1)[0];
    use(lane, buffer);
    CUDA("cuMemsetD8Async", buffer.address + part.offset, value, part.size, lane.stream);
    memset(&buffer.plain[part.offset], value, part.size);
  }

  static void copy_buffer(const Gpu& lane, Buffer& to, Buffer& from) {
    if (&to == &from) return;
    tell("  copy from another buffer");
    use(lane, from), use(lane, to);
    CUDA("cuMemcpyAsync", to.address, from.address, cuda_bytes, lane.stream);
    to.plain = from.plain;
  }

  static void copy_between_arrays(const Gpu& lane, Array& from, Array& to, Dice& dice) {
    const Part part = any_part(dice, cuda_bytes);
    tell("  copy %zu+%zu to another array", part.offset, part.size);
    await_idle(from), await_idle(to);
    lane.make_current();
    CUDA("cuMemcpy", to.data + part.offset, from.data + part.offset, part.size);
    memcpy(&to.plain[part.offset], &from.plain[part.offset], part.size);
  }

  void call_on_host(const Gpu& lane, Array& host, Part part, bool writes) {
    tell("  a host function %s %zu+%zu", writes ? "writes" : "reads", part.offset, part.size);
    if (host.user != &lane) await_idle(host);
    uint8_t *const real = host.data + part.offset, *const expected = &host.plain[part.offset];
    if (writes) memcpy(expected, noise(part.size).data(), part.size);
    host_functions_.emplace_back([this, real, writes, bytes = Bytes(expected, expected + part.size)] {
      if (writes) memcpy(real, bytes.data(), bytes.size());
      if (memcmp(real, bytes.data(), bytes.size()) != 0) host_function_erred_ = true;
    });
    lane.make_current();
    launch_on_host(lane.stream, host_functions_.back());
    host.user = &lane;
  }

  static void toggle_registration(Array& host) {
    static const bool possible = can_pin();
    if (!possible) return;
    tell(host.is_registered ? "  unregister" : "  register");
    await_idle(host);
    lanes()[0].make_current();
    constexpr unsigned portable = 1;
    if (std::exchange(host.is_registered, !host.is_registered))
      CUDA("cuMemHostUnregister", host.data);
    else
      CUDA("cuMemHostRegister_v2", host.data, cuda_bytes, portable);
  }

  // Between the capture and the launch, the array gets the buffer's bytes.
  static void replay_upload(Array& host, Buffer& buffer) {
    tell("  download, and upload a half through a graph");
    const Gpu& lane = lanes()[1];
    const size_t half = cuda_bytes / 2;
    void *graph = nullptr, *runnable = nullptr;
    await_idle(host);
    use(lane, buffer);
    CUDA("cuStreamBeginCapture_v2", lane.stream, global_capture);
    CUDA("cuMemcpyHtoDAsync_v2", buffer.address + half, host.data, half, lane.stream);
    CUDA("cuStreamEndCapture", lane.stream, &graph);
    CUDA("cuGraphInstantiateWithFlags", &runnable, graph, uint64_t{0});
    CUDA("cuMemcpyDtoHAsync_v2", host.data, buffer.address, cuda_bytes, lane.stream);
    CUDA("cuGraphLaunch", runnable, lane.stream);
    lane.finish();
    CUDA("cuGraphExecDestroy", runnable);
    CUDA("cuGraphDestroy", graph);
    host.plain = buffer.plain;
    memcpy(&buffer.plain[half], host.plain.data(), half);
  }

  // The result outlives its context.
  static void visit_new_context(Array& from, Array& to) {
    static size_t visits_left = on_mock() ? SIZE_MAX : 4;  // a real context takes long to create
    if (visits_left == 0) return;
    --visits_left;
    tell("  copy to another array in a new context");
    await_idle(from), await_idle(to);
    void* context = nullptr;
    Address buffer = 0;
    CUDA("cuCtxCreate_v2", &context, 0U, 0);
    CUDA("cuMemAlloc_v2", &buffer, cuda_bytes);
    CUDA("cuMemcpyHtoD_v2", buffer, from.data, cuda_bytes);
    CUDA("cuMemcpyDtoH_v2", to.data, buffer, cuda_bytes);
    CUDA("cuCtxDestroy_v2", context);
    to.plain = from.plain;
  }

  static void check_buffer(const Buffer& buffer) {
    tell("  check the buffer");
    buffer.user->make_current();
    const ConstWords found = buffer.user->contents(buffer.address);
    expect_equal(reinterpret_cast<const uint8_t*>(found.data()), buffer.plain.data(), cuda_bytes);
  }

  std::array<Array, 3> arrays_;
  std::array<Buffer, 4> buffers_;
  std::list<std::function<void()>> host_functions_;
  std::atomic<bool> host_function_erred_ = false;
};

void check_cuda_program(unsigned sequences) {
  check_sequences([]() -> std::unique_ptr<Machine> { return std::make_unique<CudaProgram>(); },
                  under_lazy_policy() ? sequences : sequences / 2);
}

}  // namespace

CASE(cuda_program, equals_plain_bytes, .modes = mode::cuda_program, .environment = "GPUVM_AUDIT=1",
     .timeout_seconds = 300) {
  check_cuda_program(200);
  REQUIRE_IF_GPUVM(Counters::now().faults, >, 0);
  for (const auto& [form, count] : deferred_forms) {
    printf("%zu deferred: %s\n", size_t{count}, form.c_str());
    REQUIRE_IF_LAZY(count, >, 0);
  }
}

CASE(cuda_program, equals_plain_bytes_when_evicting, .modes = mode::mock_cuda_lazy | mode::cuda_lazy,
     .environment = "GPUVM_AUDIT=1;GPUVM_DEVICE_BUDGET=4M", .timeout_seconds = 300) {
  cuda_bytes = 1536 * KiB;
  check_cuda_program(60);
  REQUIRE_THAT(Counters::now().evictions, >, 0);
}

CASE(cuda_program, equals_plain_bytes_with_direct_copies, .modes = mode::mock_cuda_auto | mode::cuda_auto,
     .environment = "GPUVM_AUDIT=1;GPUVM_DEVICE_BUDGET=0", .timeout_seconds = 300) {
  cuda_bytes = 2304 * KiB;
  check_cuda_program(80);
  if (can_pin()) REQUIRE_THAT(Counters::now().pinned, >, 0);
}

}  // namespace model
