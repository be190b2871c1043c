#include "preload/loader/caller.h"

#include "os/objects.h"

namespace gpuvm::preload {

const void* find_ret_near(const void* caller) {
  constexpr unsigned char ret = 0xc3;
  const os::Object object = os::wait_for_object_at(address_of(caller));
  for (const Elf64_Phdr& segment : object.segments) {
    if (segment.p_type != PT_LOAD || segment.p_flags != (PF_R | PF_X)) continue;
    // From the end, where _fini lies: it has no unwinding rules that could mislead a profiler.
    const Range code = object.range_of(segment);
    for (Address at = code.end; at-- > code.begin;)
      if (*guard::as_pointer<unsigned char>(at) == ret) return guard::as_pointer(at);
  }
  return nullptr;
}

}  // namespace gpuvm::preload
