#include "hooks/cuda/captures.h"

#include "hooks/cuda/call.h"

namespace gpuvm::hooks::cuda {
namespace {

struct Capture {
  Stream stream;
  ProgramContext* context;
};

constinit os::Mutex mutex(os::Rank::handles);
constinit os::NeverDestroyed<os::Vector<Capture>> captures;
constinit std::atomic<bool> any = false;

// Only one, since all threads name their own stream alike.
template <class Predicate>
bool forget_one(Predicate has_ended) {
  const os::Locked locked(mutex);
  Capture* const capture = captures->find_if(has_ended);
  if (!capture) return false;
  if (capture->context) --capture->context->captures;
  captures->erase(capture);
  any = !captures->empty();
  return true;
}

void forget_capture_in(Stream stream) {
  forget_one([&](const Capture& capture) { return capture.stream == stream; });
}

}  // namespace

bool any_capture() { return any; }

bool is_capturing(Stream stream) {
  int status = 0;
  return any && cu.cuStreamIsCapturing(stream, &status) == success && status;
}

void forget_captures(const ProgramContext& context) {
  while (forget_one([&](const Capture& capture) { return capture.context == &context; })) {
  }
}

int begin_capture(Call& call) {
  ProgramContext* const context = current_context();
  {
    const os::Locked locked(mutex);
    captures->push_back({call.stream(), context});
    if (context) ++context->captures;
    any = true;
  }
  const int error = pass(call);
  if (error != success) forget_capture_in(call.stream());
  return error;
}

// It can fail and still end the capture.
int end_capture(Call& call) {
  const bool was_capturing = is_capturing(call.stream());
  const int error = pass(call);
  if (was_capturing && !is_capturing(call.stream())) forget_capture_in(call.stream());
  return error;
}

int destroy_stream(Call& call) {
  const int error = call.forward();
  if (error == success && any) forget_capture_in(call.stream());
  return error;
}

}  // namespace gpuvm::hooks::cuda
