#include "hooks/cuda/captures.h"

#include "hooks/cuda/call.h"

namespace gpuvm::hooks::cuda {
namespace {

constinit os::Mutex mutex(os::Rank::handles);
constinit std::atomic<int> captures = 0;

void add_captures(int count) {
  const os::Locked locked(mutex);
  captures = std::max(captures + count, 0);  // a linked program may have begun one unseen
}

}  // namespace

bool any_capture() { return captures; }

bool is_capturing(Stream stream) {
  int status = 0;
  return captures && cu.cuStreamIsCapturing(stream, &status) == success && status;
}

FenceRef mark_all_streams(void* context) {
  const os::Locked locked(mutex);
  return captures ? FenceRef{} : record_all(*static_cast<ProgramContext*>(context));
}

int begin_capture(Call& call) {
  add_captures(1);
  const int error = pass(call);
  if (error != success) add_captures(-1);
  return error;
}

// It can fail and still end the capture.
int end_capture(Call& call) {
  const bool was_capturing = is_capturing(call.stream());
  const int error = pass(call);
  if (was_capturing && !is_capturing(call.stream())) add_captures(-1);
  return error;
}

}  // namespace gpuvm::hooks::cuda
