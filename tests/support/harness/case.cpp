// The registry, and all that happens inside a case's own process.
#include "support/harness/case.h"

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace support {
namespace {

constinit std::vector<const Case*> cases;
constinit Modes suite_modes = mode::plain | mode::preloaded;
constinit Suite::SetUp suite_set_up = nullptr;
constinit const Mode* running_mode = nullptr;

// `auto` passes the first few transfers of a process through, and most cases make no more than those.
void warm_up_policy(cl_device_id id) {
  if (info<cl_bool>(clGetDeviceInfo, id, CL_DEVICE_HOST_UNIFIED_MEMORY)) skip("the device is not discrete");
  constexpr size_t bytes = 512 * KiB;
  static Word zeros[words_in(bytes)];
  cl_context context = create(clCreateContext, nullptr, 1, &id, nullptr, nullptr);
  cl_command_queue queue = create(clCreateCommandQueue, context, id, 0);
  cl_mem buffer = create(clCreateBuffer, context, CL_MEM_READ_WRITE, bytes, nullptr);
  for (unsigned transfer = 0; transfer < 6; ++transfer)
    REQUIRE_CL(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, bytes, zeros, 0, nullptr, nullptr));
  REQUIRE_CL(clReleaseMemObject(buffer));
  REQUIRE_CL(clReleaseCommandQueue(queue));
  REQUIRE_CL(clReleaseContext(context));
  REQUIRE_THAT(Counters::now().deferred, ==, 0);  // whatever is deferred from here on is the case's
}

void run(const Case& entry, const Mode& chosen) try {
  running_mode = &chosen;
  // The loader only warns of a library that it cannot preload, and without counters every bound would hold.
  REQUIRE(under_gpuvm() || !(is_preloaded() || chosen.is(mode::preloaded)));
  if (chosen.is(mode::auto_gpu)) on_first_device = warm_up_policy;
  if (suite_set_up) suite_set_up(entry.options);
  entry.body();
  if (chosen.is(mode::auto_gpu)) REQUIRE_THAT(Counters::now().deferred, >, 0);
} catch (const std::exception& error) {
  // Not by abort, which a case may be expected to die of.
  fprintf(stderr, "%s\n", error.what());
  _Exit(1);
}

}  // namespace

Case::Case(const char* group_name, const char* case_name, void (*function)(), CaseOptions case_options)
    : group(group_name), name(case_name), body(function), options(case_options) {
  cases.push_back(this);
}

Suite::Suite(Modes modes, SetUp set_up) {
  suite_modes = modes;
  suite_set_up = set_up;
}

const std::vector<const Case*>& all_cases() { return cases; }
Modes modes_of(const Case& entry) { return entry.options.modes & suite_modes; }
const Mode& current_mode() { return *running_mode; }

int run_case(const char* name) {
  for (const Case* entry : cases) {
    const std::string own = std::string(entry->group) + "." + entry->name;
    for (const Mode& each : mode_table) {
      if (!each.is(modes_of(*entry)) || (name != own && name != own + "/" + each.name)) continue;
      run(*entry, each);
      return 0;
    }
  }
  fprintf(stderr, "there is no case named %s\n", name);
  return 2;
}

}  // namespace support
