// Walking a thread's stack from inside a signal handler. libgcc's unwinder may lock and allocate there, and
// trusts code that misdescribes its frames, as BLAS kernels do. This one does none of that.
#pragma once

#include <ucontext.h>

#include "os/frame_rules.h"

namespace gpuvm::os {

// One frame's. What is unknown is 0.
struct Registers {
  std::array<Address, register_count> values{};
  bool was_interrupted = false;  // so `instruction` is no return address

  Address instruction() const { return values[instruction_register]; }
  Address stack_pointer() const { return values[stack_pointer_register]; }

  static Registers of(const ucontext_t& context);

  // Good until the calling function returns, so that must not end in a tail call.
  [[gnu::always_inline]] static Registers here() {
    Registers registers{.was_interrupted = true};
    asm volatile(
        "mov %%rbx, 3*8(%0); mov %%rbp, 6*8(%0); mov %%rsp, 7*8(%0);"
        "mov %%r12, 12*8(%0); mov %%r13, 13*8(%0); mov %%r14, 14*8(%0); mov %%r15, 15*8(%0);"
        "lea 0(%%rip), %%rax; mov %%rax, 16*8(%0)"
        :
        : "r"(registers.values.data())
        : "rax", "memory");
    return registers;
  }
};

// Reads words that may not be there. It asks Linux once for each page.
class StackReader {
 public:
  explicit StackReader(Address readable);
  Address word_at(Address place);  // or 0

 private:
  Range page_;
};

// Changes the registers to the caller's, given the object that they are in. Returns where the return address
// lay, or 0 at the end of what can be known.
Address step_to_caller(Registers& registers, const Object& object, StackReader& reader);

}  // namespace gpuvm::os
