// Linux's own view of the address space.
#pragma once

#include <optional>
#include <string_view>

#include "os/pages.h"

namespace gpuvm::os {

struct Mapping {
  Range pages;
  Protection protection;
  bool shared = false;
};

// One line of /proc/self/maps.
std::optional<Mapping> parse_mapping(std::string_view line);

// The least protection among the pages that these bytes touch; nothing if one is not mapped.
std::optional<Protection> least_protection(Range bytes);

// The first stretch of these pages that is no longer mapped with this protection; empty if there is none, or if
// Linux will not tell.
Range first_changed(Range pages, Protection expected);

void for_each_mapping(void (*visit)(const Mapping&));

// The mapping that holds the address.
std::optional<Mapping> mapping_at(Address address);

}  // namespace gpuvm::os
