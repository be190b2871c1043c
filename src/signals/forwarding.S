// See forwarding.h. gpuvm_forward(words, passage) takes the number and six arguments from the first, notes its
// stack pointer in the second, and jumps where that says: to the gate, or to gpuvm_refuse.

  .text
  .globl gpuvm_forward, gpuvm_refuse
  .hidden gpuvm_forward, gpuvm_refuse
  .type gpuvm_forward, @function
gpuvm_forward:
  .cfi_startproc
  mov %rsi, %r11
  mov %rsp, 8(%r11)
  mov (%rdi), %rax
  mov 16(%rdi), %rsi
  mov 24(%rdi), %rdx
  mov 32(%rdi), %r10
  mov 40(%rdi), %r8
  mov 48(%rdi), %r9
  mov 8(%rdi), %rdi
  jmp *(%r11)
gpuvm_refuse:
  endbr64
  mov $-512, %rax
  ret
  .cfi_endproc
  .size gpuvm_forward, . - gpuvm_forward

  .section .note.GNU-stack, "", @progbits
