// Functions of the program's that a driver calls where it likes. What they allocate, start or close is the
// program's, even on a thread of the driver's.
#pragma once

#include "os/process.h"
#include "os/slots.h"

namespace gpuvm::hooks {

template <class... Arguments>
struct ProgramCode {
  template <size_t slot>
  struct Thunk;
  using Stock = os::Slots<Thunk, 32>;

  template <size_t slot>
  struct Thunk {
    static void call(Arguments... arguments) {
      const DriverScope back_in_program(false);
      reinterpret_cast<decltype(&call)>(Stock::targets[slot].load())(arguments...);
    }
  };
};

// Leaves an argument that is no function as it is.
template <class Argument>
Argument as_program_code(Argument argument) {
  return argument;
}

template <class... Arguments>
auto as_program_code(void (*function)(Arguments...)) {
  void* thunk = function ? ProgramCode<Arguments...>::Stock::wrap(reinterpret_cast<void*>(function)) : nullptr;
  return thunk ? reinterpret_cast<decltype(function)>(thunk) : function;
}

}  // namespace gpuvm::hooks
