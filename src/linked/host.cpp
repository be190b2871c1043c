// Bringing bytes to the host for a reader or writer that no guard sees.
#include "linked/runtime.h"
#include "memory/settle.h"

using namespace gpuvm;
using namespace gpuvm::linked;

int gpuvm_settle(void* ptr, size_t nbytes, int usage) {
  if (!ptr) return fail_null_address();
  if (!(usage & GPUVM_READ_WRITE) || usage & ~GPUVM_READ_WRITE) return fail_usage();
  const Range bytes = Range::of(ptr, nbytes);
  if (bytes.size() != nbytes) return fail_endless_range();
  // A system call may write less than it was offered, so even GPUVM_WRITE_ONLY fetches.
  settle_exactly(bytes, usage == GPUVM_READ_ONLY ? Access::read : Access::write);
  return 0;
}
