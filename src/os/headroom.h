// How much more this process may take before Linux refuses it, or kills it.
#pragma once

#include <cstddef>

namespace gpuvm::os {

// Under RLIMIT_AS. SIZE_MAX without it.
size_t address_space_left();
bool address_space_is_limited();  // opens no file

// By RLIMIT_DATA, which counts only writable pages.
bool data_is_limited();

// On the machine and in the process's cgroups, once it has touched what it has allocated. Reads several files
// under `root`.
size_t memory_left(const char* root = "");

// The machine's memory, or the least limit of the process's cgroups. Likewise.
size_t memory_installed(const char* root = "");

// The most that the process has had resident. Opens no file.
size_t peak_memory();

// A rough measure of the pages that the process has touched so far, which never falls. Opens no file.
size_t memory_touched();

}  // namespace gpuvm::os
