// Places in a queue of the program's. Naming one costs no driver call: the marker that it stands for is
// enqueued only when somebody waits for it, or just before the program's next command.
#pragma once

#include "device/opencl/event.h"

namespace gpuvm::opencl {

class Timeline {
 public:
  explicit Timeline(cl_command_queue queue) : queue_(queue) {}

  cl_command_queue queue() const { return queue_; }

  QueuePosition position() { return state_.fetch_or(wanted) / 2; }

  // Enqueues the marker for the positions given out since the last one, if there are any.
  void seal();

  // False if the queue refuses markers.
  [[nodiscard]] bool fence_at(QueuePosition position, FenceRef& fence);

 private:
  static constexpr uint64_t wanted = 1;
  struct Sealed {
    QueuePosition position;
    FenceRef fence;
  };

  void seal_locked();

  cl_command_queue queue_;
  std::atomic<uint64_t> state_ = 2;  // twice the open position, plus `wanted`
  os::Mutex mutex_{os::Rank::timeline};
  os::Vector<Sealed> sealed_;  // in order; those before them are done
  QueuePosition done_ = 0;
};

}  // namespace gpuvm::opencl
