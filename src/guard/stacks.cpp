// Memory that becomes a stack. Linux cannot put a signal frame on a protected page.
#include "guard/stacks.h"

#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include "guard/buffers.h"
#include "guard/real_mask.h"
#include "memory/heap_blocks.h"
#include "memory/provenance.h"

namespace gpuvm::guard {
namespace {

void exclude_stack(const stack_t& stack) { exclude(Range::of(stack.ss_sp, stack.ss_size)); }

// Room for a handler of the program's and a fault inside it. A frame is 3.5 KiB with AVX-512, 12 with AMX.
size_t least_alternate_stack() { return 2 * static_cast<size_t>(sysconf(_SC_MINSIGSTKSZ)) + 4 * KiB; }

// A smaller stack is replaced by a spare one, and the program is told that it still has its own.
constexpr size_t spare_bytes = 64 * KiB;
constinit thread_local stack_t replaced{};
constinit thread_local void* spare = nullptr;
constinit pthread_key_t spare_key = 0;

void free_spare(void* stack) {
  const stack_t none{nullptr, SS_DISABLE, 0};
  stack_t current{};
  os::sys(SYS_sigaltstack, nullptr, &current);
  if (current.ss_sp == stack && os::sys(SYS_sigaltstack, &none, nullptr) != 0) return;
  os::unmap(Range::of(stack, spare_bytes));
  spare = nullptr;
}

bool make_spare() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit bool has_key = false;
  pthread_once(&once, [] { has_key = pthread_key_create(&spare_key, free_spare) == 0; });
  if (!spare) spare = os::map(spare_bytes);
  if (spare && has_key) pthread_setspecific(spare_key, spare);
  return spare != nullptr;
}

Word set_alternate_stack(Call& call) {
  Buffers held(call);
  const auto* given = held.peek<const stack_t>(call.a);
  const stack_t wanted = given ? *given : stack_t{nullptr, SS_DISABLE, 0};
  const bool enables = !(wanted.ss_flags & SS_DISABLE);
  if (enables) exclude_stack(wanted);
  held.out<stack_t>(call.b);
  const Word result = held.forward();
  if (as_int(result) != 0) return result;
  if (auto* before = as_pointer<stack_t>(call.b); before && spare && before->ss_sp == spare)
    *before = {replaced.ss_sp, before->ss_flags, replaced.ss_size};
  if (enables && wanted.ss_size < least_alternate_stack() && is_live() && make_spare()) {
    replaced = wanted;
    const stack_t roomy{spare, wanted.ss_flags, spare_bytes};
    os::sys(SYS_sigaltstack, &roomy, nullptr);
  }
  return result;
}

// In place, as the context outlives the call. Its mask may have been saved in Linux's form.
void keep_segv_deliverable(ucontext_t* context) {
  if (!context || !is_live()) return;
  os::SignalSet& mask = segv_mask::bits_of(context->uc_sigmask);
  if (mask & segv_mask::segv_bit) mask = segv_mask::without_segv(mask);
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
  return next_makecontext.next();
}

extern "C" Function gpuvm_before_setcontext(ucontext_t* context) {
  keep_segv_deliverable(context);
  return next_setcontext.next();
}

extern "C" Function gpuvm_before_swapcontext(ucontext_t*, ucontext_t* context) {
  keep_segv_deliverable(context);
  return next_swapcontext.next();
}

}  // namespace gpuvm::guard
