// Arrays in the static data of loaded objects, which dlclose may take away.
#include "memory/static_data.h"

#include "memory/registry.h"
#include "memory/release.h"
#include "os/objects.h"

namespace gpuvm {
namespace {

// Empty unless the segment is writable. Leaves out its RELRO part.
Range data_in(const os::Object& object, const Elf64_Phdr& segment) {
  if (segment.p_type != PT_LOAD || segment.p_flags != (PF_R | PF_W)) return {};
  Range data = object.range_of(segment);
  if (const Range relro = object.range_of(PT_GNU_RELRO); data.overlaps(relro)) data.begin = relro.end;
  return data;
}

}  // namespace

Range static_data_around(Range bytes) {
  const os::Object object = os::object_at(bytes.begin);
  for (const Elf64_Phdr& segment : object.segments)
    if (const Range data = data_in(object, segment); !data.empty() && data.contains(bytes))
      return object.is_library() && libraries_closing > 0 ? Range{} : data;
  return {};
}

void release_library_data(const link_map* only) {
  for (Address done = 0;;) {
    Range lowest;
    os::for_each_object([&](const os::Object& object) {
      if (!object.is_library() || (only && only->l_addr != object.base)) return;
      for (const Elf64_Phdr& segment : object.segments)
        if (const Range data = data_in(object, segment); !data.empty() && data.begin >= done &&
                                                         (lowest.empty() || data.begin < lowest.begin) &&
                                                         is_tracked(data))
          lowest = data;
    });
    if (lowest.empty()) return;
    release(lowest);
    done = lowest.end;
  }
}

}  // namespace gpuvm
