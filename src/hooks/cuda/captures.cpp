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

// Only one, since all threads name their own stream alike.
template <class Predicate>
bool forget_one(Predicate has_ended) {
  const os::Locked locked(mutex);
  Capture* const capture = captures->find_if(has_ended);
  if (!capture) return false;
  captures->erase(capture);
  --open_captures;
  return true;
}

void forget_capture_in(Stream stream) {
  forget_one([&](const Capture& capture) { return capture.stream == stream; });
}

}  // namespace

bool any_capture() { return open_captures; }

bool is_capturing(Stream stream) {
  int status = 0;
  return any_capture() && cu.cuStreamIsCapturing(stream, &status) == success && status;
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
    ++open_captures;
  }
  // An IdleContext that missed the count holds its context until it has no more use for its fence.
  for (ProgramContext& other : all_contexts())
    if (other.awaiting_idle) const Enqueuing has_let_go(&other);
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
  if (error == success && any_capture()) forget_capture_in(call.stream());
  return error;
}

}  // namespace gpuvm::hooks::cuda
