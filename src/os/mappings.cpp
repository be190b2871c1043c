#include "os/mappings.h"

#include <sys/ioctl.h>

#include <cerrno>

#include "os/file.h"

namespace gpuvm::os {
namespace {

constexpr const char* maps_path = "/proc/thread-self/maps";

// PROCMAP_QUERY of Linux 6.11, which answers without a walk over all mappings.
struct Query {
  uint64_t size = sizeof(Query), query_flags = 0, address = 0;
  uint64_t begin = 0, end = 0, flags = 0;
  std::array<uint64_t, 7> unused{};
};
constexpr unsigned long query_request = _IOWR('f', 17, Query);

Protection to_protection(bool readable, bool writable) {
  if (writable) return Protection::read_write;
  return readable ? Protection::read : Protection::none;
}

// Until `visit` returns false.
template <class Visit>
void read_text(const File& maps, Visit visit) {
  std::array<char, 2048> buffer;
  std::array<char, 48> line;  // the start of a line is all that matters
  size_t length = 0;
  for (std::string_view text; !(text = maps.read(buffer)).empty();) {
    for (const char letter : text) {
      if (length < line.size()) line[length++] = letter;
      if (letter != '\n') continue;
      if (const std::optional<Mapping> mapping = parse_mapping({line.data(), length});
          mapping && !visit(*mapping))
        return;
      length = 0;
    }
  }
}

std::optional<Mapping> search_text(const File& maps, Address address) {
  std::optional<Mapping> found;
  read_text(maps, [&](const Mapping& mapping) {
    if (mapping.pages.contains(address)) found = mapping;
    return mapping.pages.end <= address;
  });
  return found;
}

std::optional<Mapping> look_up(const File& maps, Address address) {
  Query query{.address = address};
  const long result = sys(SYS_ioctl, maps.descriptor(), query_request, &query);
  if (result == 0)
    return Mapping{
        {query.begin, query.end}, to_protection(query.flags & 1, query.flags & 2), (query.flags & 8) != 0};
  return result == -ENOENT ? std::nullopt : search_text(maps, address);
}

bool take(std::string_view& text, char letter) {
  const bool found = text.starts_with(letter);
  if (!text.empty()) text.remove_prefix(1);
  return found;
}

}  // namespace

std::optional<Mapping> parse_mapping(std::string_view line) {
  if (line.starts_with('-')) return {};
  Range pages;
  pages.begin = take_number(line, 16);
  if (!take(line, '-')) return {};
  pages.end = take_number(line, 16);
  if (!take(line, ' ') || pages.empty() || line.size() < 2) return {};
  if ((line[0] != 'r' && line[0] != '-') || (line[1] != 'w' && line[1] != '-')) return {};
  return Mapping{pages, to_protection(line[0] == 'r', line[1] == 'w'), line.size() > 3 && line[3] == 's'};
}

std::optional<Mapping> mapping_at(Address address) {
  const File maps(maps_path);
  // With no /proc or no descriptor to spare, only presence can be told.
  if (!maps.is_open()) {
    const Range page = page_at(address);
    if (sys(SYS_msync, page.begin, page.size(), MS_ASYNC) != 0) return {};
    return Mapping{page, Protection::read_write};
  }
  return look_up(maps, address);
}

void for_each_mapping(void (*visit)(const Mapping&)) {
  read_text(File(maps_path), [&](const Mapping& mapping) { return visit(mapping), true; });
}

Range first_changed(Range pages, Protection expected) {
  while (!pages.empty()) {
    const File maps(maps_path);
    if (!maps.is_open()) break;
    const std::optional<Mapping> mapping = look_up(maps, pages.begin);
    if (!mapping) return pages;  // allocators unmap a block's end, or all of it
    if (mapping->protection != expected) return pages.clip(mapping->pages);
    pages.begin = mapping->pages.end;
  }
  return {};
}

std::optional<Protection> least_protection(Range bytes) {
  Protection least = Protection::read_write;
  while (!bytes.empty()) {
    const std::optional<Mapping> mapping = mapping_at(bytes.begin);
    if (!mapping) return {};
    least = std::min(least, mapping->protection);
    bytes.begin = mapping->pages.end;
  }
  return least;
}

}  // namespace gpuvm::os
