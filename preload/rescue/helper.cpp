// The helper's process. Its one argument is the driver's path.
#include <poll.h>
#include <unistd.h>

#include "device/cuda/exportable.h"
#include "os/process.h"
#include "os/scratch.h"
#include "preload/rescue/request.h"

namespace gpuvm::preload {
namespace {

using cuda::cu;
using cuda::success;
using os::sys;

// Its context takes memory that others may need.
constexpr int patience_ms = 2000;

bool send(Range bytes) {
  for (long sent = 0; !bytes.empty(); bytes.begin += sent)
    if ((sent = sys(SYS_write, STDIN_FILENO, bytes.data(), bytes.size())) <= 0) return false;
  return true;
}

bool send_from(cuda::DeviceAddress mapped, Range offsets, Range staging) {
  for (size_t bytes = 0; (bytes = std::min(offsets.size(), staging.size())); offsets.begin += bytes)
    if (cu.cuMemcpyDtoH(staging.data(), mapped + offsets.begin, bytes) != success ||
        !send(Range::of(staging.data(), bytes)))
      return false;
  return true;
}

bool serve_one(Range staging) {
  RescueRequest request;
  pollfd socket{STDIN_FILENO, POLLIN, 0};
  if (sys(SYS_poll, &socket, 1, patience_ms) != 1 ||
      sys(SYS_recvmsg, STDIN_FILENO, &request.message, 0) != sizeof request.wanted)
    return false;
  cuda::Exportable memory{static_cast<int>(request.wanted.device), request.wanted.size, 0};
  cuda::Context context = nullptr;
  if (cu.cuDevicePrimaryCtxRetain(&context, memory.device) != success ||
      cu.cuCtxPushCurrent(context) != success ||
      cu.cuMemImportFromShareableHandle(&memory.handle, request.rights.descriptor, cuda::descriptor_handle) !=
          success)
    return false;
  const cuda::DeviceAddress mapped = memory.map();
  if (!mapped || !send_from(mapped, request.wanted.offsets, staging)) return false;
  memory.unmap(mapped);
  memory.release();
  sys(SYS_close, request.rights.descriptor);
  return cu.cuCtxPopCurrent(&context) == success;
}

void serve(const char* driver_path) {
  const DriverScope in_driver;
  const os::Object driver = cuda::load_driver(driver_path);
  const os::Scratch staging(2 * MiB);
  if (driver.segments.empty() || !staging || !cuda::find_functions(driver) || cu.cuInit(0) != success) return;
  while (serve_one(staging.bytes())) {
  }
}

}  // namespace

// The stack as a program gets it: the count of arguments, and then those.
extern "C" void gpuvm_rescue_main(const char* const* stack) {
  if (address_of(stack[0]) == 2) serve(stack[2]);
  sys(SYS_exit_group, 0);
}

}  // namespace gpuvm::preload
