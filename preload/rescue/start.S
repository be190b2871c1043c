// The library's entry point, for when the loader runs it as a program.

        .text
        .globl  gpuvm_rescue_start
        .hidden gpuvm_rescue_start
        .type   gpuvm_rescue_start, @function
gpuvm_rescue_start:
        .cfi_startproc
        .cfi_undefined %rip
        endbr64
        mov     %rsp, %rdi
        and     $-16, %rsp
        call    gpuvm_rescue_main
        .cfi_endproc
        .size   gpuvm_rescue_start, . - gpuvm_rescue_start

        .section .note.GNU-stack, "", @progbits
