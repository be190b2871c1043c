// The helper's process. Its one argument is the driver's path.
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "device/cuda/exportable.h"
#include "os/process.h"
#include "os/scratch.h"
#include "preload/rescue/request.h"

namespace gpuvm::preload {
namespace {

using cuda::cu;
using cuda::Exportable;
using cuda::success;
using os::sys;

// Negative if there is none.
int ordinal_of(const RescuedMemory& memory) {
  if (memory.device >= 0 || !cu.cuDeviceGetUuid) return static_cast<int>(memory.device);
  cuda::Uuid uuid{};
  for (int device = 0; cu.cuDeviceGetUuid(&uuid, device) == success; ++device)
    if (uuid == memory.uuid) return device;
  return -1;
}

// The descriptor alone keeps the memory.
bool allocate(RescueRequest& request, int device) {
  if (!Exportable::granule(device)) return false;
  const std::optional<Exportable> memory = Exportable::create(device, request.memory.size);
  const int descriptor = memory ? memory->descriptor() : -1;
  if (memory) memory->release();
  const bool answered = request.send(STDIN_FILENO, descriptor);
  sys(SYS_close, descriptor);
  return answered;
}

bool write_all(Range bytes) {
  for (long sent = 0; !bytes.empty(); bytes.begin += sent)
    if ((sent = sys(SYS_write, STDIN_FILENO, bytes.data(), bytes.size())) <= 0) return false;
  return true;
}

bool send_bytes(cuda::DeviceAddress mapped, Range offsets) {
  const os::Scratch staging(2 * MiB);
  for (Range piece; !offsets.empty(); offsets.begin += piece.size()) {
    piece = staging.bytes().clip(Range::of(staging.bytes().data(), offsets.size()));
    if (!staging || cu.cuMemcpyDtoH(piece.data(), mapped + offsets.begin, piece.size()) != success ||
        !write_all(piece))
      return false;
  }
  return true;
}

bool rescue(const RescueRequest& request, int device, int descriptor) {
  Exportable memory{device, request.memory.size, 0};
  cuda::Context context = nullptr;
  if (cu.cuDevicePrimaryCtxRetain(&context, device) != success || cu.cuCtxPushCurrent(context) != success ||
      cu.cuMemImportFromShareableHandle(&memory.handle, descriptor, cuda::descriptor_handle) != success)
    return false;
  const cuda::DeviceAddress mapped = memory.map();
  if (!mapped || !send_bytes(mapped, request.offsets)) return false;
  memory.unmap(mapped);
  memory.release();
  sys(SYS_close, descriptor);
  return cu.cuCtxPopCurrent(&context) == success;
}

void serve(const char* driver_path) {
  const DriverScope in_driver;
  const os::Object driver = cuda::load_driver(driver_path);
  if (driver.segments.empty() || !cuda::find_functions(driver) || cu.cuInit(0) != success) return;
  // A rescue leaves it a context, whose memory others may need.
  constexpr int endless = -1, with_context_ms = 2000;
  pollfd socket{STDIN_FILENO, POLLIN, 0};
  for (int patience_ms = endless; sys(SYS_poll, &socket, 1, patience_ms) == 1;) {
    RescueRequest request;
    int descriptor = -1;
    const int device = request.receive(STDIN_FILENO, descriptor) ? ordinal_of(request.memory) : -1;
    if (descriptor >= 0) patience_ms = with_context_ms;
    if (device < 0 || !(descriptor >= 0 ? rescue(request, device, descriptor) : allocate(request, device)))
      return;
  }
}

}  // namespace

// The stack as a program gets it: the count of arguments, and then those.
extern "C" void gpuvm_rescue_main(const char* const* stack) {
  sys(SYS_prctl, PR_SET_NAME, "gpuvm rescue");
  for (int taken = STDIN_FILENO; taken < STDERR_FILENO; ++taken) sys(SYS_open, "/dev/null", O_WRONLY);
  if (address_of(stack[0]) == 2) serve(stack[2]);
  sys(SYS_exit_group, 0);
}

}  // namespace gpuvm::preload
