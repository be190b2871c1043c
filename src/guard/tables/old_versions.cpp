// Versions that libc keeps for old binaries, and that behave unlike the newest. The build asks for each.
#include <sched.h>

#include "guard/buffers.h"

namespace gpuvm::guard {
namespace {

template <Symbol& newest>
Word like(Call& call) {
  return newest.guard(call);
}

// These take no size.
template <Access access>
Word with_processor_set(Call& call) {
  Buffers held(call);
  if (access == Access::write)
    held.out<cpu_set_t>(call.b);
  else
    held.in<cpu_set_t>(call.b);
  return held.forward();
}

}  // namespace

#define OLD(name, version, guard) \
  GPUVM_DEFINE_AS(old_##name, #name "." version, guard, #name, no_number, guard, "GLIBC_" version)

// An old version with the same buffers as the newest.
#define OLD_ALIKE(name, version) \
  extern Symbol symbol_##name;   \
  OLD(name, version, like<symbol_##name>)

OLD_ALIKE(posix_spawn, "2.2.5");
OLD_ALIKE(posix_spawnp, "2.2.5");
OLD_ALIKE(lio_listio, "2.2.5");
OLD_ALIKE(lio_listio64, "2.2.5");
OLD_ALIKE(timer_create, "2.2.5");
OLD_ALIKE(timer_gettime, "2.2.5");
OLD_ALIKE(timer_settime, "2.2.5");
OLD_ALIKE(pthread_cond_init, "2.2.5");
OLD_ALIKE(pthread_cond_wait, "2.2.5");
OLD_ALIKE(pthread_cond_timedwait, "2.2.5");
OLD(sched_getaffinity, "2.3.3", with_processor_set<Access::write>);
OLD(sched_setaffinity, "2.3.3", with_processor_set<Access::read>);
OLD(pthread_getaffinity_np, "2.3.3", with_processor_set<Access::write>);
OLD(pthread_setaffinity_np, "2.3.3", with_processor_set<Access::read>);

}  // namespace gpuvm::guard
