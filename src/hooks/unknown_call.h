#pragma once

#include <span>

#include "memory/settle.h"

namespace gpuvm::hooks {

// Lives around a call of a driver's function that gpuvm knows nothing of. No array is protected meanwhile. The
// driver may keep a pointer, so the memory that the words lead to, directly or through one structure, is left
// alone until it is freed.
class UnknownCall {
 public:
  UnknownCall(const char* name, std::span<const Address> words);

 private:
  HostAccess access_;
};

}  // namespace gpuvm::hooks
