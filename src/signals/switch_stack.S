// gpuvm_call_on_stack(argument, work, top) calls work(argument) on another stack. Debuggers can unwind through it.

  .text
  .globl gpuvm_call_on_stack
  .hidden gpuvm_call_on_stack
  .type gpuvm_call_on_stack, @function
gpuvm_call_on_stack:
  .cfi_startproc
  push %rbp
  .cfi_adjust_cfa_offset 8
  .cfi_offset rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa rsp, 8
  ret
  .cfi_endproc
  .size gpuvm_call_on_stack, . - gpuvm_call_on_stack

  .section .note.GNU-stack, "", @progbits
