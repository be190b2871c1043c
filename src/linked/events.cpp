#include "linked/events.h"

#include "linked/named_queue.h"

namespace gpuvm::linked {
namespace {

// A handle is a slot's number and its serial, so that one that was released is recognised.
struct Slot {
  FenceRef fence;
  uint32_t serial = 1;
};

constinit os::Mutex mutex(os::Rank::handles);
constinit os::NeverDestroyed<os::Vector<Slot>> slots;
constinit os::NeverDestroyed<os::Vector<uint32_t>> vacant;

uint32_t index_of(gpuvm_event event) { return static_cast<uint32_t>(address_of(event)); }

enum class Lookup : uint8_t { share, release };

// Returns an error code.
int look_up(gpuvm_event event, Lookup lookup, FenceRef& fence) {
  if (!event) return fail(GPUVM_ENULL, "the event is null");
  if (in_forked_child) return fail(GPUVM_ESTATE, "the child of a fork cannot use its parent's events");
  const os::Locked locked(mutex);
  Slot* slot = index_of(event) < slots->size() ? &(*slots)[index_of(event)] : nullptr;
  if (!slot || !slot->fence || slot->serial != address_of(event) >> 32)
    return fail(GPUVM_EARG, "the event is not one of gpuvm's, or was released");
  fence = slot->fence;
  if (lookup == Lookup::release) {
    *slot = {{}, std::max(slot->serial + 1, 1U)};
    vacant->push_back(index_of(event));
  }
  return 0;
}

int work_failed() { return fail(GPUVM_EAPI, "the work before the event failed"); }

}  // namespace

gpuvm_event hand_out(FenceRef fence) {
  const os::Locked locked(mutex);
  if (vacant->empty()) {
    vacant->push_back(slots->size());
    slots->push_back({});
  }
  const uint32_t index = vacant->pop_back();
  Slot& slot = (*slots)[index];
  slot.fence = std::move(fence);
  return reinterpret_cast<gpuvm_event>(Address{slot.serial} << 32 | index);
}

}  // namespace gpuvm::linked

using namespace gpuvm;
using namespace gpuvm::linked;

int gpuvm_event_record(unsigned idev, void* queue, gpuvm_event* event) {
  if (!event) return fail(GPUVM_ENULL, "the place for the event is null");
  const NamedQueue named(idev, queue);
  if (!named) return named.error;
  FenceRef fence = named->record();
  if (!fence) return fail(GPUVM_EAPI, "the driver cannot record an event in the queue");
  *event = hand_out(std::move(fence));
  return 0;
}

int gpuvm_queue_wait(unsigned idev, void* queue, gpuvm_event event) {
  const NamedQueue named(idev, queue);
  if (!named) return named.error;
  FenceRef fence;
  if (const int error = look_up(event, Lookup::share, fence)) return error;
  if (fence.is_done() || named->wait_for({&fence, 1})) return 0;
  return fail(GPUVM_EAPI, "the driver cannot make the queue wait for the event");
}

int gpuvm_event_query(gpuvm_event event) {
  FenceRef fence;
  if (const int error = look_up(event, Lookup::share, fence)) return error;
  if (fence.is_done()) return 1;
  return fence.has_failed() ? work_failed() : 0;
}

int gpuvm_event_wait(gpuvm_event event) {
  FenceRef fence;
  if (const int error = look_up(event, Lookup::share, fence)) return error;
  return fence.wait() ? 0 : work_failed();
}

int gpuvm_event_release(gpuvm_event event) {
  FenceRef last;  // the driver's event goes once the table's lock is free
  return event ? look_up(event, Lookup::release, last) : 0;
}
