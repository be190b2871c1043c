#include "hooks/loader_entry.inc"

        .text
        entry   dlsym, gpuvm_choose_dlsym
        entry   dlvsym, gpuvm_choose_dlvsym
        entry   dlopen, gpuvm_choose_dlopen
        entry   dlmopen, gpuvm_choose_dlmopen
        .hidden gpuvm_inner_dlsym
        entry   gpuvm_inner_dlsym, gpuvm_choose_inner_dlsym

// gpuvm_call_through(a, b, c, function, ret) calls function(a, b, c), which returns by way of that instruction.
// A shadow stack would forbid it, but this file does not declare itself fit for one, so none is switched on.
        .globl  gpuvm_call_through
        .hidden gpuvm_call_through
        .type   gpuvm_call_through, @function
gpuvm_call_through:
        .cfi_startproc
        call    1f
        ret
1:      push    %r8
        .cfi_adjust_cfa_offset 8
        jmp     *%rcx
        .cfi_endproc
        .size   gpuvm_call_through, . - gpuvm_call_through

        .section .note.GNU-stack, "", @progbits
