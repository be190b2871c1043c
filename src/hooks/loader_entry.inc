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
