// Finding or adding an entry in one of the Recording's tables. Each gives 0 if there is no room. No lock is
// taken.
#pragma once

#include <string_view>

#include "stats/recording.h"

namespace gpuvm {

// The path is cut to what a Recording::Module holds.
uint32_t find_module(std::string_view path);
uint32_t find_function(uint32_t module, std::string_view name);
StackId find_stack(const Recording::Frames& frames);
SiteId find_site(std::string_view call, StackId stack);

}  // namespace gpuvm
