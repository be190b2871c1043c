// Handing a call of the program's to the driver.
#pragma once

#include <cstring>
#include <type_traits>

#include "device/opencl/timeline.h"
#include "engine/device_lock.h"
#include "engine/queue_lock.h"
#include "hooks/opencl/callbacks.h"
#include "hooks/opencl/front_end.h"
#include "hooks/opencl/known_events.h"
#include "hooks/program_code.h"
#include "memory/device_cache.h"
#include "memory/pending_io.h"
#include "memory/settle.h"
#include "os/thread.h"
#include "signals/postpone.h"

namespace gpuvm::hooks {

using opencl::api;
using opencl::Api;
using opencl::info;

// Pointers to objects of the driver's, as opposed to the program's memory.
template <class Target>
concept Opaque = std::is_function_v<Target> ||(std::is_class_v<Target> && !requires { sizeof(Target); });

// Settles what the driver reads or writes through a call's arguments before it returns: origins, lists, names,
// answers. It would otherwise fault while holding its locks. A length that the arguments do not give is guessed
// on the long side.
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

  // A linked array is a whole object, so no argument runs into it. And fetching it could wait for the program.
  static bool may_guess(const void* pointer) { return front_end || is_tracked(Range::of(pointer, 1)); }

  template <class Target>
  void next(Target* pointer) {
    if constexpr (std::is_same_v<Target, const char>) {
      if (pointer) touched_ = strlen(pointer);
    } else if constexpr (std::is_void_v<Target>) {
      if (pointer && (bytes_ || may_guess(pointer)))
        settle(Range::of(pointer, bytes_ ? bytes_ : longest_pattern), access_through(pointer));
    } else if constexpr (!Opaque<Target>) {
      const size_t items = std::max<size_t>(count_, std::is_const_v<Target> ? longest_property_list : 1);
      if (pointer && may_guess(pointer))
        settle(Range::of(pointer, items * sizeof(Target)), access_through(pointer));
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

inline os::SignalSet handlers_to_postpone() { return front_end && any_arrays() ? unrelayed_signals() : 0; }

inline os::SignalSet signals_to_postpone() { return handlers_to_postpone() | collector_signals; }

template <class Function, class... Arguments>
auto call_postponing(os::SignalSet signals, Function function, Arguments... arguments) {
  struct Scope {
    bool before = std::exchange(in_program_call, true);
    ~Scope() {
      in_program_call = before;
      if (errors_of_call) report_errors_of_call();
    }
  } const scope;
  const SignalsBlocked blocked(signals);
  const DriverScope in_driver(front_end != nullptr);
  return function(arguments...);
}

template <class Function, class... Arguments>
auto call_driver(Function function, Arguments... arguments) {
  note_wait_list(arguments...);
  return call_postponing(signals_to_postpone(), function, arguments...);
}

// For a call that only waits. Handlers run meanwhile, since one may be the program's watchdog.
template <class Function, class... Arguments>
cl_int wait_in_driver(Function function, Arguments... arguments) {
  const os::LongWait waiting;
  return call_postponing(collector_signals, function, arguments...);
}

// For a call that may compile, or run a callback. A collector cannot wait for either.
template <class Function, class... Arguments>
auto call_collectable(Function function, Arguments... arguments) {
  return call_postponing(handlers_to_postpone(), function, arguments...);
}

// Lives around each command of the program's.
struct InQueue : engine::Enqueuing {
  explicit InQueue(cl_command_queue queue) : Enqueuing(queue) { opencl::place_markers_in(queue); }
};

// Shadows make room when the program's own memory fails, which a driver may report only at its first use.
// A driver may take a moment to free what has been released.
template <class Attempt>
cl_int with_room(Attempt attempt) {
  constexpr unsigned most_attempts = 12;
  DeviceShortage shortage;
  cl_int error = attempt();
  if (error != CL_MEM_OBJECT_ALLOCATION_FAILURE || !front_end || !shortage.yield(Yield::all)) return error;
  for (unsigned again = 0; (error = attempt()) == CL_MEM_OBJECT_ALLOCATION_FAILURE && again < most_attempts;
       ++again)
    os::pause_after(again);
  return error;
}

template <class Function, class... Arguments>
cl_int call_command(Function function, cl_command_queue queue, Arguments... arguments) {
  const InQueue enqueuing(queue);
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

inline FenceRef marker_in(void* queue) { return opencl::enqueue_marker(static_cast<cl_command_queue>(queue)); }

struct HostUse {
  Range bytes;
  Access access = Access::read;
};

enum class Duration : uint8_t { blocking, brief, lengthy };

// Keeps the memory settled until the command is over. `enqueue` makes it, with the event pointer that it is
// given.
template <class Enqueue>
cl_int enqueue_using(cl_command_queue queue, std::initializer_list<HostUse> uses, Duration duration,
                     cl_event* event, Enqueue enqueue) {
  const SignalsBlocked blocked(collector_signals);
  HostAccess access;
  bool linked = false;
  for (const HostUse& use : uses) {
    access.add(use.bytes, use.access);
    // A native kernel names no array, and the end of its own use must not wait for it.
    linked |= use.bytes != Range::everything() && any_linked_array(use.bytes);
  }
  if (duration == Duration::blocking || !(front_end || linked)) return enqueue(event);
  // A marker that came later could be behind work that waits for the program.
  const bool needs_fence = duration == Duration::lengthy || linked || engine::work_may_wait_for_program();
  cl_event own = nullptr;
  const cl_int error = enqueue(needs_fence && !event ? &own : event);
  if (error != CL_SUCCESS) return error;
  FenceRef fence;
  if (needs_fence) fence = event ? opencl::share_event(*event) : opencl::adopt_event(own);
  for (const HostUse& use : uses)
    pending_io::add({queue, use.bytes, use.access,
                     linked ? pending_io::Kind::linked : pending_io::Kind::ordinary, fence, marker_in});
  return error;
}

// As the program's own calls.
cl_int retain_event(cl_event event);
cl_int release_event(cl_event event);

// Each file of hooks puts its entry points in the table.
void cover_queues(Api& table, size_t driver_index);
void cover_events(Api& table);
void cover_callbacks(Api& table);
void cover_event_callbacks(Api& table);
void cover_memory_objects(Api& table);
void cover_transfers(Api& table);
void cover_host_commands(Api& table);

}  // namespace gpuvm::hooks
