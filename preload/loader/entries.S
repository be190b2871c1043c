// dlsym and dlopen look at their return address, to find what is "next" and whose search path applies. So these
// entries only ask a C++ function where to go, and jump there with the caller's frame untouched.

        .macro  entry name, chooser
        .globl  \name
        .type   \name, @function
\name:  .cfi_startproc
        endbr64
        .irp    register, rdi, rsi, rdx
        push    %\register
        .cfi_adjust_cfa_offset 8
        .endr
        mov     24(%rsp), %rcx  // the caller
        call    \chooser
        .irp    register, rdx, rsi, rdi
        pop     %\register
        .cfi_adjust_cfa_offset -8
        .endr
        jmp     *%rax
        .cfi_endproc
        .size   \name, . - \name
        .endm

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
