// One entry for each of the driver's functions, 16 bytes apart. It calls gpuvm_cuda_call(arguments, number) with
// the registers laid out below the return address and the arguments on the stack.

        .text
        .p2align 4
        .globl  gpuvm_cuda_entries
        .hidden gpuvm_cuda_entries
        .type   gpuvm_cuda_entries, @function
gpuvm_cuda_entries:
        .cfi_startproc
        .set    number, 0
        .rept   1536  // most_functions
        endbr64
        mov     $number, %r11d
        jmp     1f
        .p2align 4
        .set    number, number + 1
        .endr
1:      .irp    register, r9, r8, rcx, rdx, rsi, rdi
        push    %\register
        .cfi_adjust_cfa_offset 8
        .endr
        mov     %rsp, %rdi
        mov     %r11d, %esi
        push    %rax  // aligns the stack
        .cfi_adjust_cfa_offset 8
        call    gpuvm_cuda_call
        add     $56, %rsp
        .cfi_adjust_cfa_offset -56
        ret
        .cfi_endproc
        .size   gpuvm_cuda_entries, . - gpuvm_cuda_entries

        .section .note.GNU-stack, "", @progbits
