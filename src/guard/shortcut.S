// Stands in for a `syscall` instruction, which may change only rax, rcx and r11. It comes with the address after
// that instruction in rcx, and in r11 that of a copy which is trapped.
//
// These calls need no guard, except a futex whose word is protected. That fails having done nothing.
#include <sys/syscall.h>

  .text
  .globl gpuvm_shortcut
  .hidden gpuvm_shortcut
  .type gpuvm_shortcut, @function
gpuvm_shortcut:
  .cfi_startproc
  .cfi_def_cfa rsp, 0
  .cfi_register rip, rcx
  endbr64
  lea -128(%rsp), %rsp  // the red zone
  .cfi_adjust_cfa_offset 128
  push %rcx
  .cfi_adjust_cfa_offset 8
  .cfi_rel_offset rip, 0
  .irp instruction, pushfq, "push %r11", "push %rax"
  \instruction
  .cfi_adjust_cfa_offset 8
  .endr
  .irp number, SYS_futex, SYS_sched_yield, SYS_getpid, SYS_gettid, SYS_getppid
  cmp $\number, %rax
  je 1f
  .endr
  jmp 2f
1:
  call *gpuvm_gate(%rip)
  mov 24(%rsp), %r11
  cmp $-14, %rax  // EFAULT
  jne 3f
2:
  mov (%rsp), %rax
  mov 8(%rsp), %r11
3:
  lea 16(%rsp), %rsp
  .cfi_adjust_cfa_offset -16
  popfq
  .cfi_adjust_cfa_offset -8
  pop %rcx
  .cfi_adjust_cfa_offset -8
  .cfi_register rip, rcx
  lea 128(%rsp), %rsp
  .cfi_adjust_cfa_offset -128
  jmp *%r11
  .cfi_endproc
  .size gpuvm_shortcut, . - gpuvm_shortcut

  .section .note.GNU-stack, "", @progbits
