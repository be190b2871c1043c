// Hooks the functions of libibverbs that register memory. Exporting their names would make programs believe
// that the library is there, so the hooks are written into its own symbol table when it arrives.
#pragma once

#include "os/elf.h"

namespace gpuvm::preload {

inline constexpr const char* registrations[] = {"ibv_reg_mr", "ibv_reg_mr_iova", "ibv_reg_mr_iova2",
                                                "ibv_rereg_mr", "ibv_reg_mr_ex"};

// It calls nothing, since a sanitizer looks names up while it starts.
inline bool is_registration(const char* name) {
  for (const char* known : registrations)
    if (os::is_same_name(name, known)) return true;
  return false;
}

// Hooks the libraries that have been loaded since the last time. Takes the loader's locks.
void look_for_verbs();

}  // namespace gpuvm::preload
