// For the cases of this folder: programs that are one process of a job, with mocks for the network.
#pragma once

#include <dlfcn.h>

#include "support/harness/scene.h"

namespace support {

inline const Suite suite(mode::plain | mode::lazy_remap | mode::auto_gpu | mode::mock_cuda_lazy |
                         mode::mock_cuda_auto);

constexpr Modes on_any_device = mode::plain | mode::lazy_remap | mode::auto_gpu;
constexpr Modes once = mode::plain | mode::lazy_remap;

// As Python loads its modules.
inline void* load_mock(const std::string& name) {
  void* const library = dlopen(build_path("lib/helpers/network/" + name).c_str(), RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library);
  return library;
}

template <class Result, class... Arguments>
Result call(void* library, const char* name, Arguments... arguments) {
  void* const function = dlsym(library, name);
  REQUIRE(function);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

}  // namespace support
