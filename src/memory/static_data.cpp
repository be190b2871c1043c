// Arrays in the static data of loaded objects, which dlclose may take away.
#include "memory/static_data.h"

#include <link.h>

#include <span>

#include "memory/registry.h"
#include "memory/release.h"

namespace gpuvm {
namespace {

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
      const Address begin = object->dlpi_addr + header.p_vaddr;
      return Range{begin, begin + header.p_memsz};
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

}  // namespace

Range static_data_around(Range bytes) {
  return find_segment([&](const dl_phdr_info& object, Range segment) {
    return segment.contains(bytes) && !(is_library(object) && libraries_closing > 0);
  });
}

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

}  // namespace gpuvm
