#include "hooks/loader_entry.inc"

        .text
        entry   dlsym, gpuvm_choose_dlsym

        .section .note.GNU-stack, "", @progbits
