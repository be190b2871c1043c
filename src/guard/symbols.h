#pragma once

namespace gpuvm::guard {

// What to hand out in place of a function of libc's: it behaves the same, but is guarded. Null if the function
// needs no guard. The name only chooses among aliases.
void* guarded_form(void* function, const char* name);

}  // namespace gpuvm::guard
