// Events that the program holds and gpuvm must know of: its own user events, and those of substituted calls.
#pragma once

#include <span>

#include "device/opencl/event.h"
#include "hooks/handle_map.h"

namespace gpuvm::hooks {

struct KnownEvent {
  unsigned held = 1;  // by the program
  bool unset = false;
  cl_command_type type = CL_COMMAND_USER;
  FenceRef first;
  FenceRef last;
  bool awaited = false;
};

inline constinit HandleMap<KnownEvent> known_events;
inline constinit std::atomic<unsigned> unset_user_events = 0;

// A reference, for the program, to the event of the last of several commands, which will answer as if it were
// that of one command of this type.
inline cl_event present_as(cl_command_type type, const FenceRef& first, const FenceRef& last) {
  cl_event event = opencl::event_of(last);
  opencl::api(event).clRetainEvent(event);
  known_events.add(event, {1, false, type, first, last});
  return event;
}

inline void note_awaited(std::span<const cl_event> events) {
  if (!unset_user_events) return;
  for (cl_event event : events)
    known_events.update(event, [](KnownEvent& record) { return record.awaited = true; });
}

// Finds the wait list, if there is one, among the arguments of a call. Its length comes just before it.
template <class... Arguments>
void note_wait_list(Arguments... arguments) {
  cl_uint length = 0;
  const auto look_at = [&]<class Argument>([[maybe_unused]] Argument argument) {
    if constexpr (std::is_same_v<Argument, cl_uint>) length = argument;
    if constexpr (std::is_same_v<Argument, const cl_event*>)
      if (argument) note_awaited({argument, length});
  };
  (look_at(arguments), ...);
}

}  // namespace gpuvm::hooks
