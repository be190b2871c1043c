#include "os/mappings.h"

#include <sys/ioctl.h>

#include <cerrno>

namespace gpuvm::os {
namespace {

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

std::optional<Mapping> search_text(const File& maps, Address address) {
  std::optional<Mapping> found;
  for_each_mapping(maps, [&](const Mapping& mapping) {
    if (mapping.pages.contains(address)) found = mapping;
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
  Mapping mapping{pages, to_protection(line[0] == 'r', line[1] == 'w'), line.size() > 3 && line[3] == 's'};
  const auto skip_field = [&] { line.remove_prefix(std::min(line.find(' '), line.size() - 1) + 1); };
  skip_field();
  mapping.offset = take_number(line, 16);
  if (!take(line, ' ') || line.empty()) return mapping;
  skip_field();
  mapping.inode = take_number(line, 10);
  return mapping;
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
