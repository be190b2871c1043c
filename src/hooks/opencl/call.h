// Handing a call of the program's to the driver.
#pragma once

#include <cstring>
#include <type_traits>

#include "device/opencl/driver.h"
#include "engine/device_lock.h"
#include "engine/queue_lock.h"
#include "guard/provenance.h"
#include "guard/routine_signals.h"
#include "hooks/opencl/events.h"
#include "memory/registry.h"
#include "memory/settle.h"
#include "os/thread.h"

namespace gpuvm::preload {

using opencl::api;
using opencl::Api;
using opencl::info;

// Set while the thread is in the driver on the program's behalf, holding nothing of gpuvm's.
inline constinit thread_local bool in_program_call = false;

// Pointers to objects of the driver's, as opposed to the program's memory.
template <class Target>
concept Opaque = std::is_function_v<Target> ||(std::is_class_v<Target> && !requires { sizeof(Target); });

// Settles what the driver reads or writes through a call's arguments before it returns: origins, lists, names,
// answers. It would otherwise fault while holding its locks. Lengths follow OpenCL's habits, erring on the long
// side.
class SmallArguments {
 public:
  template <class... Arguments>
  static void settle_all(Arguments... arguments) {
    if (!any_arrays()) return;
    SmallArguments seen;
    (seen.next(arguments), ...);
  }

 private:
  static constexpr size_t longest_pattern = 128;
  static constexpr size_t longest_property_list = 64;

  template <class Target>
  void next(Target* pointer) {
    if constexpr (std::is_same_v<Target, const char>) {
      if (pointer) touched_ = strlen(pointer);
    } else if constexpr (std::is_void_v<Target>) {
      if (pointer) settle(Range::of(pointer, bytes_ ? bytes_ : longest_pattern), access_through(pointer));
    } else if constexpr (!Opaque<Target>) {
      const size_t items =
          std::is_const_v<Target> ? std::max(count_, longest_property_list) : std::max<size_t>(count_, 1);
      if (pointer) settle(Range::of(pointer, items * sizeof(Target)), access_through(pointer));
    }
    bytes_ = count_ = 0;
  }
  void next(size_t bytes) { bytes_ = bytes, count_ = 0; }
  void next(cl_uint count) { count_ = count; }
  void next(cl_int) {}
  void next(std::nullptr_t) {}

  size_t bytes_ = 0;
  size_t count_ = 0;
  volatile size_t touched_ = 0;
};

// Not while a user event is unset: the call may be waiting for a thread that waits for the handler.
struct HandlersDeferred : guard::RoutineSignalsDeferred {
  HandlersDeferred() : RoutineSignalsDeferred(any_arrays() && !any_user_event_unset()) {}
};

// For a call that only waits. Handlers run meanwhile, since one may be the program's watchdog.
template <class Function, class... Arguments>
auto wait_in_driver(Function function, Arguments... arguments) {
  struct Scope {
    guard::DriverScope in_driver;
    bool before = std::exchange(in_program_call, true);
    ~Scope() { in_program_call = before; }
  } const scope;
  return function(arguments...);
}

template <class Function, class... Arguments>
auto call_driver(Function function, Arguments... arguments) {
  note_wait_list(arguments...);
  const HandlersDeferred deferred;
  return wait_in_driver(function, arguments...);
}

// Shadows make room when the program's own memory fails, which a driver may report only at its first use.
// Whether that freed anything.
bool yield_device_memory();

// A driver may take a moment to free what has been released.
template <class Attempt>
cl_int with_room(Attempt attempt) {
  constexpr unsigned most_attempts = 12;
  cl_int error = attempt();
  if (error != CL_MEM_OBJECT_ALLOCATION_FAILURE || !yield_device_memory()) return error;
  for (unsigned again = 0; (error = attempt()) == CL_MEM_OBJECT_ALLOCATION_FAILURE && again < most_attempts;
       ++again)
    os::pause_after(again);
  return error;
}

template <class Function, class... Arguments>
cl_int call_command(Function function, cl_command_queue queue, Arguments... arguments) {
  const Enqueuing enqueuing(queue);
  return with_room([&] { return call_driver(function, queue, arguments...); });
}

// For a function that returns an object, and its error through its last parameter.
template <class Function, class... Arguments>
auto call_creating(cl_int* error_out, Function function, Arguments... arguments) {
  cl_int error = CL_SUCCESS;
  decltype(function(arguments..., &error)) object{};
  with_room([&] { return object = call_driver(function, arguments..., &error), error; });
  if (error_out) *error_out = error;
  return object;
}

// All that most entry points need.
template <auto entry, class Object, class... Rest>
auto pass(Object object, Rest... rest) {
  SmallArguments::settle_all(rest...);
  return call_driver(api(object).*entry, object, rest...);
}

template <auto entry, class... Rest>
cl_int pass_command(cl_command_queue queue, Rest... rest) {
  SmallArguments::settle_all(rest...);
  return call_command(api(queue).*entry, queue, rest...);
}

// Each part of the preload library puts its entry points in the table.
void cover_contexts(Api& table, size_t driver_index);
void cover_events(Api& table);
void cover_callbacks(Api& table);
void cover_memory_objects(Api& table);
void cover_transfers(Api& table);
void cover_host_commands(Api& table);

}  // namespace gpuvm::preload
