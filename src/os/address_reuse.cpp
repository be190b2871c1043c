#include "os/address_reuse.h"

#ifdef GPUVM_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace gpuvm::os {

#ifdef GPUVM_THREAD_SANITIZER
namespace {
constinit bool sanitizer_started = false;
[[gnu::constructor]] void note_start() { sanitizer_started = true; }
}  // namespace

void before_giving_up_addresses() {
  if (sanitizer_started) __tsan_release(&sanitizer_started);
}
void after_getting_addresses() {
  if (sanitizer_started) __tsan_acquire(&sanitizer_started);
}
#else
void before_giving_up_addresses() {}
void after_getting_addresses() {}
#endif

}  // namespace gpuvm::os
