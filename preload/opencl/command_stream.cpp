#include "preload/opencl/command_stream.h"

namespace gpuvm::preload {

Chain::Chain(const Transfer& transfer, cl_command_queue its_queue)
    : queue(its_queue), in_order(opencl::is_in_order(queue)) {
  for (cl_event event : std::span(transfer.waits, transfer.wait_count)) waits_.push_back(event);
}

void Chain::wait_also_for(const FenceRef& fence) {
  if (!fence.is_done()) waits_.push_back(opencl::event_of(awaited_.push_back(fence)));
}

void Chain::append(cl_event event) {
  last_ = opencl::adopt_event(event);
  if (!first_) first_ = last_;
  waits_.clear();
  if (!in_order) waits_.push_back(event);
}

}  // namespace gpuvm::preload
