#include "preload/cuda/command_stream.h"

#include "device/cuda/event.h"
#include "os/thread.h"
#include "preload/cuda/shadow_device.h"

namespace gpuvm::preload {
namespace {

using namespace cuda;
using hooks::cuda::Transfer;

// The driver stages a smaller Async upload whole, and does not wait for its stream.
constexpr size_t smallest_that_waits = 4 * MiB;

class LentBuffer final : public CudaBuffer {
 public:
  using CudaBuffer::CudaBuffer;
  void destroy() override {}
};

class CudaStream final : public engine::CommandStream {
 public:
  CudaStream(const Transfer& transfer, ProgramContext& context) : transfer_(transfer), context_(context) {}

  // Where the driver would not wait, the stream's work may be waiting for the program.
  bool await_turn() override {
    if (transfer_.is_upload() && transfer_.is_async && transfer_.host.payload() < smallest_that_waits)
      return is_idle_within(context_, transfer_.stream, 0);
    const os::LongWait waiting;
    return await_stream(context_, transfer_.stream);
  }

 private:
  bool is_regular() override { return true; }
  Device* device() override { return device_ = CudaShadows::of(context_); }

  // A stream's handle may be reused while its work goes on.
  void open(CopyQueue*) override {
    uint64_t id = 0;
    in_order = cu.cuStreamGetId && cu.cuStreamGetId(transfer_.stream, &id) == success;
    queue = reinterpret_cast<void*>(2 * id + 1);
  }

  void close(bool) override {
    if (lent_) context_.let_go();
    first = last = {};
  }

  void wait_for(const FenceRef& fence) override {
    refused =
        refused || cu.cuStreamWaitEvent(transfer_.stream, static_cast<Event>(fence.native()), 0) != success;
  }

  bool copy_on_device(Buffer& shadow, size_t shadow_offset, size_t buffer_offset, size_t bytes) override {
    const auto [from, to] =
        in_direction(address_of(shadow.handle) + shadow_offset, transfer_.on_device.first + buffer_offset);
    return add(cu.cuMemcpyDtoDAsync, to, from, bytes);
  }

  bool copy_shape(Buffer& shadow, size_t shadow_offset) override {
    const HostLayout& rows = transfer_.on_device;
    const auto [from, to] = in_direction<Copy3D::Side>(
        {.device = address_of(shadow.handle) + shadow_offset, .pitch = rows.row_bytes, .height = rows.rows},
        {.device = rows.first, .pitch = rows.row_pitch, .height = rows.slice_pitch / rows.row_pitch});
    const Copy3D copy{from, to, rows.row_bytes, rows.rows, rows.slices};
    return add(cu.cuMemcpy3DAsync, &copy);
  }

  bool copy_host(Buffer* shadow, size_t offset, Range host, bool) override {
    const DeviceAddress there = address_of(shadow->handle) + offset;
    return transfer_.is_upload() ? add(cu.cuMemcpyHtoDAsync, there, host.data(), host.size())
                                 : add(cu.cuMemcpyDtoHAsync, host.data(), there, host.size());
  }

  void submit() override {}

  Buffer* hold_queue() override {
    if (!transfer_.linear || !context_.hold()) return nullptr;
    Buffer& lent = lent_.emplace(*device_, transfer_.on_device.first, transfer_.on_device.payload());
    return await_turn() ? &lent : nullptr;
  }

  template <class End>
  std::pair<End, End> in_direction(End host_side, End other) const {
    return transfer_.is_upload() ? std::pair(host_side, other) : std::pair(other, host_side);
  }

  template <class Function, class... Arguments>
  bool add(Function function, Arguments... arguments) {
    const Enqueuing enqueuing(&context_);
    refused = refused || function(arguments..., transfer_.stream) != success;
    if (refused) return false;
    // A command without a fence must be over before anybody else gets the shadow.
    if (!(last = record_event(device_->context, transfer_.stream)))
      refused = cu.cuStreamSynchronize(transfer_.stream) != success;
    if (!first) first = last;
    return !refused;
  }

  const Transfer& transfer_;
  ProgramContext& context_;
  CudaShadows* device_ = nullptr;
  std::optional<LentBuffer> lent_;  // while the context is held
};

}  // namespace

bool is_regular(const Transfer& transfer, const ProgramContext& context) {
  const Range bytes = transfer.on_device.span();
  const Memory memory(bytes.begin);
  Context of_stream = nullptr;
  return !bytes.empty() && memory.type == MemoryType::device && !memory.managed &&
         memory.device == context.device && memory.allocation.contains(bytes) &&
         (memory.context ? memory.context == context.handle
                         : Memory(bytes.end - 1).type == MemoryType::device) &&
         cu.cuStreamGetCtx(transfer.stream, &of_stream) == success && of_stream == context.handle;
}

// The wait comes first, so that it holds nothing of gpuvm's, and a kernel that fails leaves the array as it
// was.
engine::Outcome substitute(const Transfer& transfer, ProgramContext& context) {
  const Current relaxed(context);  // another thread may begin a capture
  CudaStream stream(transfer, context);
  if (!stream.await_turn()) return {};
  return engine::substitute(transfer, stream);
}

}  // namespace gpuvm::preload
