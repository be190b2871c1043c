// Linux's own view of the address space.
#pragma once

#include <optional>
#include <string_view>

#include "os/file.h"
#include "os/pages.h"

namespace gpuvm::os {

struct Mapping {
  Range pages;
  Protection protection;
  bool shared = false;
  uint64_t offset = 0, inode = 0;  // of its file, if it was read from a line
};

// One line of /proc/self/maps.
std::optional<Mapping> parse_mapping(std::string_view line);

// The least protection among the pages that these bytes touch; nothing if one is not mapped.
std::optional<Protection> least_protection(Range bytes);

// The first stretch of these pages that is no longer mapped with this protection; empty if there is none, or if
// Linux will not tell.
Range first_changed(Range pages, Protection expected);

inline constexpr const char* maps_path = "/proc/thread-self/maps";

template <class Visit>
void for_each_mapping(const File& maps, Visit visit) {
  maps.for_each_line([&](std::string_view line) {
    if (const std::optional<Mapping> mapping = parse_mapping(line)) visit(*mapping);
  });
}

// The mapping that holds the address.
std::optional<Mapping> mapping_at(Address address);

}  // namespace gpuvm::os
