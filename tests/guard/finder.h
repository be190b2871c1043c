// helpers/finder.cpp, loaded.
#pragma once

#include <dlfcn.h>

#include "support/process.h"

struct Finder {
  void* find(void* scope, const char* name, const char* version = nullptr) const {
    return call<void*, const char*, const char*>("find", scope, name, version);
  }
  void* load(const char* path) const { return call("load", path); }

  template <class... Arguments>
  void* call(const char* function, Arguments... arguments) const {
    void* result = nullptr;
    reinterpret_cast<void (*)(void*&, Arguments...)>(dlsym(handle, function))(result, arguments...);
    return result;
  }

  void* handle = dlopen(support::build_path("lib/libguard_finder.so").c_str(), RTLD_NOW);
};
