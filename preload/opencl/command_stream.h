// The commands that stand in for one transfer, in its place in the program's queue.
#pragma once

#include "device/opencl/event.h"
#include "hooks/opencl/transfer.h"

namespace gpuvm::preload {

class Chain {
 public:
  Chain(const Transfer& transfer, cl_command_queue its_queue);

  // Before the first command.
  void wait_also_for(const FenceRef& fence);

  // Enqueues a command with all its arguments between the queue and the wait list. Nothing more is enqueued
  // once one has been refused.
  template <auto entry, class... Arguments>
  bool add(Arguments... arguments) {
    if (refused_) return false;
    cl_event event = nullptr;
    const cl_event* waits = waits_.empty() ? nullptr : waits_.data();
    refused_ = (opencl::api(queue).*entry)(queue, arguments..., waits_.size(), waits, &event) != CL_SUCCESS;
    if (!refused_) append(event);
    return !refused_;
  }

  bool refused() const { return refused_; }
  const FenceRef& first() const { return first_; }
  const FenceRef& last() const { return last_; }  // covers all before it

  cl_command_queue const queue;
  const bool in_order;

 private:
  void append(cl_event event);

  os::Vector<cl_event> waits_;
  os::Vector<FenceRef> awaited_;
  FenceRef first_, last_;
  bool refused_ = false;
};

}  // namespace gpuvm::preload
