// Guards that must leave no frame behind: makecontext takes any number of arguments, a saved context may be
// resumed many times, and vfork returns twice. Each calls gpuvm_before_NAME with its arguments and jumps to the
// address returned.

.macro guard_and_jump name
  .globl gpuvm_guard_\name
  .hidden gpuvm_guard_\name
  .type gpuvm_guard_\name, @function
gpuvm_guard_\name:
  .cfi_startproc
  endbr64
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\register
  .cfi_adjust_cfa_offset 8
  .endr
  call gpuvm_before_\name
  mov %rax, %r11
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\register
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
  .size gpuvm_guard_\name, . - gpuvm_guard_\name
.endm

  .text
  guard_and_jump makecontext
  guard_and_jump setcontext
  guard_and_jump swapcontext
  guard_and_jump vfork
  guard_and_jump __vfork

  .section .note.GNU-stack, "", @progbits
