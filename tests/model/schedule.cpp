#include "model/schedule.h"

#include <utility>

namespace model {
namespace {

using namespace support;

cl_context context_of(cl_command_queue queue) {
  return info<cl_context>(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
}

}  // namespace

bool is_in_order(cl_command_queue queue) {
  return !info<cl_command_queue_properties>(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES);
}

bool Schedule::Command::conflicts(const Uses& others) const {
  for (const Use& use : uses)
    for (const Use& other : others)
      if (use.object == other.object && (use.writes || other.writes) && use.part.overlaps(other.part))
        return true;
  return false;
}

std::vector<cl_event> Schedule::waits_for(cl_command_queue queue, const Uses& uses) {
  const bool in_order = is_in_order(queue);
  std::vector<cl_event> waits;
  for (Command& command : commands_) {
    if (!command.conflicts(uses) || (in_order && command.queue == queue)) continue;
    REQUIRE_CL(clFlush(command.queue));
    if (context_of(command.queue) == context_of(queue))
      waits.push_back(command.event);
    else
      wait(command);
  }
  return waits;
}

void Schedule::note(cl_command_queue queue, cl_event event, Uses uses) {
  commands_.push_back({queue, event, std::move(uses)});
}

void Schedule::wait(Command& command) {
  open_gate();
  REQUIRE_CL(clWaitForEvents(1, &command.event));
  command.uses.clear();
}

void Schedule::wait(const Use& use) {
  for (Command& command : commands_)
    if (command.conflicts({use})) wait(command);
}

void Schedule::finish() {
  for (Command& command : commands_) {
    wait(command);
    REQUIRE_CL(clReleaseEvent(command.event));
  }
  commands_.clear();
}

void Schedule::close_gate(cl_command_queue queue) {
  open_gate();
  gate_ = create(clCreateUserEvent, context_of(queue));
  cl_event barrier = nullptr;
  REQUIRE_CL(clEnqueueBarrierWithWaitList(queue, 1, &gate_, &barrier));
  note(queue, barrier, {});
}

void Schedule::open_gate() {
  if (!gate_) return;
  REQUIRE_CL(clSetUserEventStatus(gate_, CL_COMPLETE));
  REQUIRE_CL(clReleaseEvent(std::exchange(gate_, nullptr)));
}

}  // namespace model
