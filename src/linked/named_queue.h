// From the program's device number and queue handle to a Queue.
#pragma once

#include "device/queue.h"
#include "linked/runtime.h"
#include "memory/lifecycle.h"

namespace gpuvm::linked {

// False if they name none; the failure has then been reported, and `error` is its code.
class NamedQueue {
 public:
  NamedQueue(unsigned number, void* handle) {
    Device* device = device_numbered(number);
    if (!device)
      error = fail(GPUVM_EARG, "a queue needs the number of one device that gpuvm_init was given");
    else if (in_forked_child)
      error = fail(GPUVM_ESTATE, "the child of a fork cannot use its parent's devices");
    else
      error = runtime()->back_end->name_queue(*device, handle, queue_);
  }
  NamedQueue(const NamedQueue&) = delete;
  ~NamedQueue() {
    if (queue_) queue_->destroy();
  }

  explicit operator bool() const { return queue_; }
  Queue& operator*() const { return *queue_; }
  Queue* operator->() const { return queue_; }

  int error;

 private:
  os::HandlersPostponed postponed_;  // once, for all the locks that the call takes
  Queue* queue_ = nullptr;
};

}  // namespace gpuvm::linked
