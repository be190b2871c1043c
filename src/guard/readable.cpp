#include "guard/readable.h"

#include <link.h>

#include <span>

#include "memory/page_set.h"
#include "memory/provenance.h"
#include "os/pages.h"
#include "os/process.h"
#include "os/sandbox.h"

extern "C" void* __libc_stack_end;

namespace gpuvm::guard {
namespace {

// The segments of the objects that the process started with, which are never unloaded.
constinit PageSet images(PageSet::Errs::smaller);

[[gnu::constructor]] void record_images() {
  const auto record = [](dl_phdr_info* object, size_t, void*) {
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const Address begin = object->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD && segment.p_flags & PF_R)
        images.insert(Range{begin, begin + segment.p_memsz}.outer(page_bytes));
    }
    return 0;
  };
  dl_iterate_phdr(record, nullptr);
}

}  // namespace

// A thread's stack ends just below its control block. Linux maps nothing so near below the first stack.
bool is_on_own_stack(Range bytes) {
  const auto is_below = [&](void* top, size_t surely_one_stack) {
    return Range{address_of(top) - surely_one_stack, address_of(top)}.contains(bytes);
  };
  return !bytes.empty() &&
         (is_below(__builtin_thread_pointer(), 256 * KiB) || is_below(__libc_stack_end, 8 * MiB));
}

bool is_known_readable(Range bytes) {
  const Address frame = address_of(__builtin_frame_address(0));
  if (frame <= bytes.begin && is_on_own_stack({frame, bytes.end})) return true;
  const Range pages = bytes.outer(page_bytes);
  return guards_are_live && !bytes.empty() && (images.contains(pages) || is_anonymous(pages)) &&
         !may_be_unreadable(pages);
}

bool is_readable(Range bytes) {
  if (is_known_readable(bytes)) return true;
  for (Address page = align_down(bytes.begin, page_bytes); page < bytes.end; page += page_bytes)
    if (os::sandboxed || !os::is_page_readable(page)) return false;
  return !bytes.empty();
}

}  // namespace gpuvm::guard
