// Linux is given a relay in the place of each handler, so that signals/postpone.h can put its signal off.
#pragma once

#include "guard/call.h"

namespace gpuvm::guard {

// What Linux gets for a handler of the program's, and what the program sees of that.
Word relay_for(int signal, Word handler);
Word handler_behind(Word relay);

}  // namespace gpuvm::guard
