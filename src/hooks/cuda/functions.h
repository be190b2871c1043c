// The driver's functions, and what gpuvm does about each.
#pragma once

#include <optional>
#include <string_view>

#include "os/range.h"
#include "stats/counter_ids.h"

namespace gpuvm::hooks::cuda {

struct Call;
using Duty = int (*)(Call&);

// A signature has a letter for each parameter:
//   -  a value       r  a pointer that is read   w  one that may be written   i  an image of unknown length
//   q  a stream      f  a kernel                 k  its parameters            x  the same, packed
//   c  how to launch it
// and for the nodes of graphs: K a kernel, M a copy, H a host function, N any of them.
struct Function {
  Address real;
  const char* name;
  std::string_view signature;
  Duty duty;           // null if the program may have the real one
  bool is_per_thread;  // so the null stream is the thread's own
  bool enqueues;
  std::optional<Counter> counted = {};  // at each call that succeeds
};

// Takes one more. Callers take turns, and the name stays where it is. gpuvm can only step down for the
// functions of a driver that is too old.
void add_function(const char* name, Address real, bool is_too_old = false);

// What the program gets in place of the driver's function at this address. Zero if that has not been added.
Address hook_for(Address real);

const Function& function_numbered(unsigned number);

}  // namespace gpuvm::hooks::cuda
