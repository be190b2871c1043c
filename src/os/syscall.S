// gpuvm_syscall(a, b, c, d, e, f, number) makes a system call at gpuvm_gate; see syscall.h.

  .text
  .globl gpuvm_syscall
  .hidden gpuvm_syscall
  .type gpuvm_syscall, @function
gpuvm_syscall:
  .cfi_startproc
  mov %rcx, %r10
  mov 8(%rsp), %rax
  jmp *gpuvm_gate(%rip)
1:
  syscall
  ret
  .cfi_endproc
  .size gpuvm_syscall, . - gpuvm_syscall

  .data
  .balign 8
  .globl gpuvm_gate
  .hidden gpuvm_gate
  .type gpuvm_gate, @object
gpuvm_gate:
  .quad 1b
  .size gpuvm_gate, 8

  .section .note.GNU-stack, "", @progbits
