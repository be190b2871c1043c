// A second way into the guard of each row, which goes on to libc itself and not to a wrapper in between.
#include "guard/direct_entries.h"

  .text
  .balign GPUVM_DIRECT_ENTRY_BYTES
  .globl gpuvm_direct_entries
  .hidden gpuvm_direct_entries
  .type gpuvm_direct_entries, @function
gpuvm_direct_entries:
  .cfi_startproc
  .set .Lrow, 0
  .rept GPUVM_DIRECT_ENTRIES
  endbr64
  mov $.Lrow, %eax
  jmp 1f
  .balign GPUVM_DIRECT_ENTRY_BYTES
  .set .Lrow, .Lrow + 1
  .endr
1:
  .irp argument, 8(%rsp), %r9, %r8, %rcx, %rdx, %rsi, %rdi
  pushq \argument
  .cfi_adjust_cfa_offset 8
  .endr
  mov %eax, %edi
  mov %rsp, %rsi
  call gpuvm_call_directly
  add $56, %rsp
  .cfi_adjust_cfa_offset -56
  ret
  .cfi_endproc
  .size gpuvm_direct_entries, . - gpuvm_direct_entries

  .section .note.GNU-stack, "", @progbits
