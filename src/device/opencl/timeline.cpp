#include "device/opencl/timeline.h"

namespace gpuvm::opencl {

void Timeline::seal() {
  if (!(state_ & wanted)) return;
  const os::Locked locked(mutex_);
  seal_locked();
}

void Timeline::seal_locked() {
  if (!(state_ & wanted)) return;
  const QueuePosition position = state_.fetch_add(1) / 2;  // clears `wanted` and opens the next position
  Sealed* unfinished = sealed_.begin();
  for (; unfinished != sealed_.end() && unfinished->fence.is_done(); ++unfinished) done_ = unfinished->position;
  sealed_.erase(sealed_.begin(), unfinished);
  if (FenceRef fence = enqueue_marker(queue_))
    sealed_.push_back({position, std::move(fence)});
  else
    state_ |= wanted;  // a later marker will do as well
}

bool Timeline::fence_at(QueuePosition position, FenceRef& fence) {
  const os::Locked locked(mutex_);
  if (position > done_ && (sealed_.empty() || position > sealed_.back().position)) seal_locked();
  if (position <= done_) return true;
  const Sealed* first = std::partition_point(sealed_.begin(), sealed_.end(),
                                             [&](const Sealed& sealed) { return sealed.position < position; });
  if (first == sealed_.end()) return false;
  fence = first->fence;
  return true;
}

}  // namespace gpuvm::opencl
