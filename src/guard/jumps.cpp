// Calls that are left without a return: by an exception, a cancellation or a jump, out of a signal handler or a
// stream's own functions. Their buffers are in use no longer.
#include <unwind.h>

#include <bit>
#include <csetjmp>

#include "guard/buffers.h"
#include "signals/own_stack.h"
#include "signals/segv_mask.h"
#include "signals/trapping.h"

// The unwinder calls this as it passes Buffers::forward_holding. It needs no landing pad, and so nothing of
// whichever unwinder the program uses.
extern "C" [[gnu::used]] _Unwind_Reason_Code gpuvm_personality(int, _Unwind_Action actions) {
  gpuvm::ThreadRanges* ranges = gpuvm::ThreadRanges::mine_if_any();
  if (ranges && actions & _UA_CLEANUP_PHASE) {
    const gpuvm::Address innermost = ranges->last_holder();
    ranges->abandon({innermost, innermost + 1});
  }
  return _URC_CONTINUE_UNWIND;
}

namespace gpuvm::guard {
namespace {

// libc scrambles the pointers that it saves with a secret in the thread's control block.
Address stack_pointer_in(const __jmp_buf_tag& target) {
  constexpr size_t stack_pointer = 6, secret = 6;
  return std::rotr(static_cast<Address>(target.__jmpbuf[stack_pointer]), 17) ^
         static_cast<const Address*>(__builtin_thread_pointer())[secret];
}

// Only within the thread's own stack: a jump to another is a switch of fibres, which may come back.
Word jump(Call& call) {
  if (auto& target = *as_pointer<__jmp_buf_tag>(call.a); trapping::is_armed && target.__mask_was_saved)
    segv_mask::bits_of(target.__saved_mask) = segv_mask::deliverable(segv_mask::bits_of(target.__saved_mask));
  if (ThreadRanges* ranges = ThreadRanges::mine_if_any(); ranges && ranges->size != 0) {
    const Range left{ranges->last_holder(), stack_pointer_in(*as_pointer<__jmp_buf_tag>(call.a))};
    if (is_on_own_stack(left)) ranges->abandon(left);
  }
  return call.forward();
}

}  // namespace

Word Buffers::forward_holding() const {
  asm(".cfi_personality 0x1b, gpuvm_personality");  // 0x1b: by a relative address of four bytes
  Word result = Call::forward();
  asm volatile("" : "+r"(result));  // a tail call would leave no frame
  return result;
}

GUARD_FUNCTION(longjmp, jump);
GUARD_FUNCTION(_longjmp, jump);
GUARD_FUNCTION(siglongjmp, jump);

// libc allows a jump to a lower frame only from what Linux says is the alternate stack.
static Word checked_jump(Call& call) {
  if (own_stack::runs_on_programs_stack()) call.next = symbol_siglongjmp.next();
  return jump(call);
}

GUARD_FUNCTION(__longjmp_chk, checked_jump);

}  // namespace gpuvm::guard
