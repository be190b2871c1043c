// Memory that becomes a stack. Linux cannot put a signal frame on a protected page.
#include "guard/stacks.h"

#include <ucontext.h>

#include <cerrno>

#include "guard/buffers.h"
#include "guard/real_mask.h"
#include "memory/heap_blocks.h"
#include "memory/provenance.h"
#include "signals/own_stack.h"
#include "signals/trapping.h"

namespace gpuvm::guard {
namespace {

void exclude_stack(const stack_t& stack) { exclude(Range::of(stack.ss_sp, stack.ss_size)); }

// signals/own_stack.h has the idea.
Word set_alternate_stack(Call& call) {
  Buffers held(call);
  const auto* given = held.peek<const stack_t>(call.a);
  if (given && !(given->ss_flags & SS_DISABLE)) exclude_stack(*given);
  auto* before = held.peek<stack_t>(call.b, 1, Access::write);
  own_stack::provide();
  if (!own_stack::is_installed()) return held.forward();
  int error = call.a && !given ? EFAULT : own_stack::exchange(given, before, call.callers_stack());
  if (!error && call.b && !before) error = EFAULT;
  if (!error) return 0;
  errno = error;
  return failure;
}

// In place, as the context outlives the call. Its mask may have been saved in Linux's form.
void before_switch(ucontext_t* context) {
  if (!context || !is_live()) return;
  own_stack::provide();
  os::SignalSet& mask = segv_mask::bits_of(context->uc_sigmask);
  if (const os::SignalSet wanted = segv_mask::deliverable(mask); wanted != mask) mask = wanted;
}

}  // namespace

void exclude_stack_below(Address top) {
  constexpr size_t usual_stack = 8 * MiB;
  const Range block = heap_blocks.around(top - 1);
  exclude({block.empty() ? top - std::min(top, usual_stack) : block.begin, top});
}

GUARD_BOTH(sigaltstack, set_alternate_stack);
FUNCTION(pthread_attr_setstack, exclude(bytes_at(b, c)));
FUNCTION(pthread_attr_setstackaddr, exclude_stack_below(b));

// contexts.S calls these, then jumps to the function that they return.
GPUVM_SYMBOL(next_makecontext, "makecontext", no_number, nullptr);
GPUVM_SYMBOL(next_setcontext, "setcontext", no_number, nullptr);
GPUVM_SYMBOL(next_swapcontext, "swapcontext", no_number, nullptr);

extern "C" Function gpuvm_before_makecontext(ucontext_t* context) {
  exclude_stack(context->uc_stack);
  if (context->uc_link) trapping::has_linked_fibres = true;
  return next_makecontext.next();
}

extern "C" Function gpuvm_before_setcontext(ucontext_t* context) {
  before_switch(context);
  return next_setcontext.next();
}

extern "C" Function gpuvm_before_swapcontext(ucontext_t*, ucontext_t* context) {
  before_switch(context);
  return next_swapcontext.next();
}

}  // namespace gpuvm::guard
