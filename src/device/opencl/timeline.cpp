#include "device/opencl/timeline.h"

#include "os/process.h"

namespace gpuvm::opencl {
namespace {

constinit std::atomic<Timeline*> timelines = nullptr;

}  // namespace

Timeline::Timeline(cl_command_queue queue) : queue_(queue), next_(timelines) {
  if (queue) timelines = this;
}

void place_markers_in(cl_command_queue queue) {
  for (Timeline* timeline = timelines; timeline; timeline = timeline->next_) {
    if (timeline->queue_ != queue || !(timeline->state_ & Timeline::wanted) || in_forked_child) continue;
    const os::Locked locked(timeline->mutex_);
    timeline->place_marker();
  }
}

void Timeline::place_marker() {
  if (!(state_ & wanted)) return;
  const QueuePosition position = state_.fetch_add(1) / 2;  // clears `wanted` and opens the next position
  Marker* unfinished = markers_.begin();
  for (; unfinished != markers_.end() && unfinished->fence.is_done(); ++unfinished)
    done_ = unfinished->position;
  markers_.erase(markers_.begin(), unfinished);
  if (FenceRef fence = enqueue_marker(queue_))
    markers_.push_back({position, std::move(fence)});
  else
    state_ |= wanted;  // a later marker will do as well
}

bool Timeline::fence_at(QueuePosition position, FenceRef& fence) {
  const os::Locked locked(mutex_);
  if (position > done_ && (markers_.empty() || position > markers_.back().position)) place_marker();
  if (position <= done_) return true;
  const Marker* first = std::partition_point(markers_.begin(), markers_.end(),
                                             [&](const Marker& marker) { return marker.position < position; });
  if (first == markers_.end()) return false;
  fence = first->fence;
  return true;
}

}  // namespace gpuvm::opencl
