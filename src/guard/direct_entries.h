// For direct_entries.S too.
#pragma once

#define GPUVM_DIRECT_ENTRIES 1024
#define GPUVM_DIRECT_ENTRY_BYTES 16
