// Positions in the legacy default stream. No call of the program's is seen, so each position is recorded at
// once, in a ring of events. A position whose event has been reused is known to be done, or else stands for the
// oldest position that is still in the ring.
#pragma once

#include "device/cuda/event.h"

namespace gpuvm::cuda {

class Timeline {
 public:
  explicit Timeline(const PrimaryContext& context) : context_(context) {}

  // Any number of threads may call these at once.
  QueuePosition position();
  bool is_known_done(QueuePosition position) const { return position <= done_; }

  // False if the driver refused to record that position and every later one.
  [[nodiscard]] bool fence_at(QueuePosition position, FenceRef& fence);
  Event event_from(QueuePosition position);

 private:
  struct Slot {
    std::atomic<Event> event = nullptr;
    std::atomic<QueuePosition> position = 0;  // the event is at this position or a later one
  };
  static constexpr size_t slot_count = 1024;  // about as many launches as the driver lets a stream hold

  Slot& slot_of(QueuePosition position) { return slots_[position % slot_count]; }
  void look_at(const Slot& slot);

  const PrimaryContext& context_;
  std::atomic<QueuePosition> latest_ = 0;
  std::atomic<QueuePosition> done_ = 0;
  std::array<Slot, slot_count> slots_;
};

}  // namespace gpuvm::cuda
