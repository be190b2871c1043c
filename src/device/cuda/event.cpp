#include "device/cuda/event.h"

namespace gpuvm::cuda {
namespace {

class OwnEvent final : public EventFence {
 public:
  OwnEvent(const PrimaryContext& its_context, Event event) : EventFence(its_context), event_(event) {}

  void* native() override { return event_; }

 private:
  void destroy() override {
    if (const Current current(context()); current) cu.cuEventDestroy(event_);
    os::destroy(this);
  }

  Event event_;
};

}  // namespace

bool EventFence::has_failed() {
  const Result result = ask(cu.cuEventQuery);
  return result != success && result != not_ready;
}

Result EventFence::ask(Result (*question)(Event)) {
  if (is_known_done()) return success;
  const Current current(context_);
  if (!current) return context_is_destroyed;
  const Result result = question(static_cast<Event>(native()));
  if (result == success) done_ = true;
  return result;
}

FenceRef record_event(const PrimaryContext& context, Stream stream) {
  Event event = nullptr;
  if (cu.cuEventCreate(&event, untimed_event) != success) return {};
  FenceRef fence(os::create<OwnEvent>(context, event));
  return cu.cuEventRecord(event, stream) == success ? fence : FenceRef{};
}

}  // namespace gpuvm::cuda
