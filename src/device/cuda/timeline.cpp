#include "device/cuda/timeline.h"

namespace gpuvm::cuda {
namespace {

class PositionFence final : public EventFence {
 public:
  PositionFence(const PrimaryContext& its_context, Timeline& timeline, QueuePosition position)
      : EventFence(its_context), timeline_(timeline), position_(position) {}

  void* native() override { return timeline_.event_from(position_); }

 private:
  bool is_known_done() override { return timeline_.is_known_done(position_) || EventFence::is_known_done(); }
  void destroy() override { os::destroy(this); }

  Timeline& timeline_;
  QueuePosition position_;
};

}  // namespace

// The number is drawn before the event is recorded, so the event follows the work of every smaller number.
QueuePosition Timeline::position() {
  constexpr QueuePosition stride = 64;  // one question usually clears this many slots for reuse
  const QueuePosition position = ++latest_;
  Slot& slot = slot_of(position);
  const Current current(context_);
  if (!current) return position;
  if (!is_known_done(slot.position)) look_at(slot_of(position + stride));
  if (!is_known_done(slot.position)) look_at(slot);

  Event fresh = nullptr;
  if (Event none = nullptr; !slot.event && cu.cuEventCreate(&fresh, untimed_event) == success &&
                            !slot.event.compare_exchange_strong(none, fresh))
    cu.cuEventDestroy(fresh);
  if (slot.event && cu.cuEventRecord(slot.event, context_.legacy_or_stand_in()) == success)
    raise_to(slot.position, position);
  return position;
}

void Timeline::look_at(const Slot& slot) {
  const QueuePosition position = slot.position;
  if (position && cu.cuEventQuery(slot.event) == success) raise_to(done_, position);
}

Event Timeline::event_from(QueuePosition position) {
  if (slot_of(position).position == position) return slot_of(position).event;
  QueuePosition nearest = UINT64_MAX;
  Event event = nullptr;
  for (const Slot& slot : slots_) {
    if (const QueuePosition held = slot.position; held >= position && held < nearest) {
      nearest = held;
      event = slot.event;
    }
  }
  return event;
}

bool Timeline::fence_at(QueuePosition position, FenceRef& fence) {
  if (is_known_done(position)) return true;
  if (!event_from(position) && !event_from(this->position())) return false;
  fence = FenceRef(os::create<PositionFence>(context_, *this, position));
  return true;
}

}  // namespace gpuvm::cuda
