// What the preload library adds to the hooks: shadows, and all that keeping them needs to know.
#pragma once

#include "device/opencl/driver.h"
#include "engine/engine.h"
#include "engine/policy.h"
#include "stats/counters.h"
#include "stats/site_scope.h"

namespace gpuvm::hooks {

// The rest of a Copy, as OpenCL has it.
struct Transfer : engine::Copy {
  enum class Shape : uint8_t { linear, rect, image };

  Transfer(Direction its_direction, Shape its_shape, cl_mem object, HostLayout layout, const void* call_site)
      : Copy{its_direction, layout, object, its_shape == Shape::linear}, shape(its_shape), memory(object) {
    caller = call_site;
  }

  Shape shape;
  cl_mem memory;
  cl_command_queue queue = nullptr;
  cl_command_type type = 0;

  // Where it lies in the memory object, unless it is linear.
  const size_t* origin = nullptr;
  const size_t* region = nullptr;
  size_t row_pitch = 0, slice_pitch = 0;

  cl_uint wait_count = 0;
  const cl_event* waits = nullptr;
  cl_event* event = nullptr;
  bool irregular = false;  // drivers disagree on what its arguments mean
};

class FrontEnd {
 public:
  virtual engine::Outcome substitute(const Transfer& transfer) = 0;

  // The program has one more reference to the context or to one of its queues, or is about to give one up.
  virtual void on_retain(cl_context context) = 0;
  virtual void on_release(cl_context context) = 0;
  virtual void on_new_queue(cl_device_id device) = 0;
  virtual void on_new_memory(cl_mem memory, cl_context context) = 0;

  // What the program should get in place of this extension function.
  virtual void* wrap_extension(const char* name, void* function) = 0;

 protected:
  ~FrontEnd() = default;
};

// Null in a program that only links gpuvm. The hooks then arrive late, with contexts, user events and threads
// that they know nothing of. So they only look after the bytes that a call names, and the collector's signal.
inline constinit FrontEnd* front_end = nullptr;

// Why a transfer of this size does not go to the front end, if it does not.
inline std::optional<Bypass> bypass_by_size(size_t payload) {
  return front_end ? engine::bypass_by_size(payload) : Bypass::policy_off;
}

// Once a command that transfers has been accepted.
inline void count_transfer(cl_command_queue queue, Direction direction, size_t payload, bool blocking,
                           const engine::Outcome& outcome) {
  if (!front_end) return;
  engine::count_copy(direction, payload, outcome);
  if (blocking)
    SiteScope::note_end_of(queue);
  else if (recording && (!outcome.done || outcome.is_direct))
    count(Counter::in_background, payload);
}

}  // namespace gpuvm::hooks
