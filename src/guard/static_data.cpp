// Arrays in the static data of loaded objects, which dlclose may take away.
#include "guard/static_data.h"

#include <link.h>

#include <span>

#include "guard/call.h"
#include "guard/provenance.h"
#include "memory/settle.h"

namespace gpuvm::guard {
namespace {

// Destructors run inside dlclose, and could start tracking data that is about to go.
constinit std::atomic<unsigned> libraries_closing = 0;

bool is_library(const dl_phdr_info& object) { return object.dlpi_name[0] != '\0'; }

// The first writable segment, less its RELRO part, for which wanted(object, segment) holds.
template <class Predicate>
Range find_segment(Predicate wanted) {
  struct Search {
    Predicate& wanted;
    Range found;
  } search{wanted, {}};
  const auto visit = [](dl_phdr_info* object, size_t, void* opaque) -> int {
    auto& state = *static_cast<Search*>(opaque);
    const std::span headers(object->dlpi_phdr, object->dlpi_phnum);
    const auto range_of = [&](const auto& header) {
      return bytes_at(object->dlpi_addr + header.p_vaddr, header.p_memsz);
    };
    const auto relro = std::ranges::find(headers, PT_GNU_RELRO, &Elf64_Phdr::p_type);
    for (const auto& header : headers) {
      if (header.p_type != PT_LOAD || header.p_flags != (PF_R | PF_W)) continue;
      Range segment = range_of(header);
      if (relro != headers.end() && segment.overlaps(range_of(*relro))) segment.begin = range_of(*relro).end;
      if (!segment.empty() && state.wanted(*object, segment)) state.found = segment;
    }
    return !state.found.empty();
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

// Outside the loader's lock, which a driver may need for the fetch. Null stands for all libraries.
void release_library_data(const link_map* only) {
  for (Address done = 0;;) {
    Range lowest;
    find_segment([&](const dl_phdr_info& object, Range segment) {
      if (is_library(object) && (!only || only->l_addr == object.dlpi_addr) && segment.begin >= done &&
          (lowest.empty() || segment.begin < lowest.begin) && is_tracked(segment))
        lowest = segment;
      return false;
    });
    if (lowest.empty()) return;
    release(lowest);
    done = lowest.end;
  }
}

// Only the loader knows which libraries will go with this one. But a driver that closes a kernel
// must not wait for the fetch of others' data.
Word close_library(Call& call) {
  ++libraries_closing;
  if (runtime_in_use && !is_own_call())
    release_library_data(DriverScope::active() ? as_pointer<link_map>(call.a) : nullptr);
  const Word result = call.forward();
  --libraries_closing;
  return result;
}

}  // namespace

Range static_data_around(Range bytes) {
  return find_segment([&](const dl_phdr_info& object, Range segment) {
    return segment.contains(bytes) && !(is_library(object) && libraries_closing > 0);
  });
}

GUARD_FUNCTION(dlclose, close_library);

}  // namespace gpuvm::guard
