#include "signals/callers_stack.h"

#include "signals/own_stack.h"
#include "stats/call_site.h"

namespace gpuvm {

StackId stack_of_caller() {
  const os::Registers registers = os::Registers::here();
  StackId stack = 0;
  own_stack::run([&] { stack = find_stack_of_touch(registers); });
  return stack;
}

}  // namespace gpuvm
