// For the exit and for fork, which in a plain run neither wait for a kernel nor fail with a device.
#pragma once

#include "memory/array.h"

namespace gpuvm {

// Gives the host write access to all pages but those whose download is unfinished, which it returns, and those
// that are lost. Needs the array's lock. A linked array is left as it is while a kernel writes it.
os::Vector<Range> fetch_finished(Array& array);

}  // namespace gpuvm
