// `api_test --case` for the dlopen modes: this program links nothing of gpuvm, so no call reaches a guard.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "support/process.h"

int main(int argc, char** argv) {
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
  void* cases = argc == 3 ? dlopen(support::build_path("lib/libapi_cases.so").c_str(), RTLD_NOW) : nullptr;
  if (cases) return reinterpret_cast<int (*)(const char*)>(dlsym(cases, "run_case"))(argv[2]);
  fprintf(stderr, "%s\n", argc == 3 ? dlerror() : "the arguments are --case GROUP.NAME/MODE");
  return 2;
}
