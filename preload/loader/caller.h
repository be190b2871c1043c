#pragma once

#include "guard/call.h"

namespace gpuvm::preload {

// The loader knows its caller by the return address. To see the result of a call that depends on the caller,
// gpuvm has it return to a `ret` instruction in the caller's object. A backtrace from inside ends there.

// Null if the address lies in no object, or that has none.
const void* find_ret_near(const void* caller);

extern "C" void* gpuvm_call_through(guard::Word a, guard::Word b, guard::Word c, guard::Function function,
                                    const void* ret);

}  // namespace gpuvm::preload
