// Positions in a queue of the program's. Naming one costs no driver call: the marker that it stands for is
// enqueued only when somebody waits for it, or just before the program's next command.
#pragma once

#include "device/opencl/event.h"

namespace gpuvm::opencl {

class Timeline {
 public:
  // One with a queue is never destroyed. Needs the setup lock.
  explicit Timeline(cl_command_queue queue);

  QueuePosition position() { return state_.fetch_or(wanted) / 2; }

  // False if the queue refuses markers.
  [[nodiscard]] bool fence_at(QueuePosition position, FenceRef& fence);

 private:
  friend void place_markers_in(cl_command_queue queue);

  static constexpr uint64_t wanted = 1;
  struct Marker {
    QueuePosition position;
    FenceRef fence;
  };

  void place_marker();  // needs the lock

  cl_command_queue queue_;
  Timeline* next_ = nullptr;
  std::atomic<uint64_t> state_ = 2;  // twice the open position, plus `wanted`
  os::Mutex mutex_{os::Rank::timeline};
  os::Vector<Marker> markers_;  // in order; those before them are done
  QueuePosition done_ = 0;
};

// Before each command in a queue of the program's: enqueues the markers for the positions given out so far.
void place_markers_in(cl_command_queue queue);

}  // namespace gpuvm::opencl
