// Finds out by behaviour whether the process's calls reach the guards. Addresses would not tell: another
// library may stand in front and forward, and an executable may have its own stub for a function.
#include "guard/probes.h"

#include <dlfcn.h>

#include <cerrno>

#include "guard/call.h"
#include "memory/heap_blocks.h"
#include "os/process.h"
#include "os/semaphore.h"
#include "os/symbols.h"
#include "os/thread.h"
#include "signals/program_segv.h"
#include "signals/segv_mask.h"

namespace gpuvm::guard {
namespace {

enum class Liveness : uint8_t { unknown, live, dormant };
constinit std::atomic<Liveness> liveness = Liveness::unknown;

Function process_function(const char* name) { return reinterpret_cast<Function>(os::first_symbol(name)); }

// The C++ runtime may come after libc. OpenCL is being loaded, so no dlerror() of the program's is pending.
Function allocator_function(const char* name) {
  void* address = os::real_dlsym()(RTLD_DEFAULT, name);
  if (!address) dlerror();
  return reinterpret_cast<Function>(address);
}

constexpr size_t probe_bytes = HeapBlocks::smallest;
constexpr size_t probe_alignment = 64;

struct Pair {
  const char* allocate;
  const char* deallocate;
  Word second_argument;  // of deallocate; the third is the alignment
};

constexpr Pair operator_pairs[] = {
    {"_Znwm", "_ZdlPv", 0},
    {"_Znwm", "_ZdlPvm", probe_bytes},
    {"_Znam", "_ZdaPv", 0},
    {"_Znam", "_ZdaPvm", probe_bytes},
    {"_ZnwmSt11align_val_t", "_ZdlPvSt11align_val_t", probe_alignment},
    {"_ZnwmSt11align_val_t", "_ZdlPvmSt11align_val_t", probe_bytes},
    {"_ZnamSt11align_val_t", "_ZdaPvSt11align_val_t", probe_alignment},
    {"_ZnamSt11align_val_t", "_ZdaPvmSt11align_val_t", probe_bytes},
};

bool reaches_guards(const Pair& pair) {
  const Function allocate = allocator_function(pair.allocate);
  const Function deallocate = allocator_function(pair.deallocate);
  if (!allocate || !deallocate) return true;
  // Another thread may be given the address between its release and the look; a bypassed guard is bypassed
  // each time.
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Word block = allocate(probe_bytes, probe_alignment);
    const Range recorded = heap_blocks.around(block);
    deallocate(block, pair.second_argument, probe_alignment);
    if (recorded.empty()) return false;
    if (heap_blocks.around(block) != recorded) return true;
  }
  return false;
}

// The guard of free calls the driver, which allocates, so a wrapper in front must hold no lock meanwhile. This
// lets another thread try to allocate at that moment.
bool locks_around_guards() {
  static constinit Function allocate = nullptr, deallocate = nullptr;
  static constinit os::Semaphore asked;
  static constinit os::Futex has_allocated = 0;
  static constinit bool was_in_time = false;
  static constinit os::Thread other{"gpuvm probe", [](os::Thread&) {
                                      asked.wait();
                                      deallocate(allocate(1));
                                      has_allocated = 1;
                                      os::wake(has_allocated);
                                    }};
  allocate = process_function("malloc");
  deallocate = process_function("free");
  if (os::first_symbol("free") == os::own_symbol("free") || !os::start(other)) return false;
  const Word block = allocate(probe_bytes);
  while_freeing = [] {
    constexpr uint64_t patience_ns = 1'000'000'000;
    constexpr timespec slice{0, 10'000'000};
    asked.post();
    for (const uint64_t deadline = os::now_ns() + patience_ns; !has_allocated && os::now_ns() < deadline;)
      os::sleep_while(has_allocated, 0, &slice);
    was_in_time = has_allocated;
  };
  deallocate(block);
  while_freeing = nullptr;
  return !was_in_time;
}

}  // namespace

void identify(const void** answer) { *answer = &liveness; }

bool is_live() {
  if (liveness == Liveness::unknown) {
    const int program_errno = errno;
    const void* first_copy = nullptr;
    process_function("madvise")(address_of(&first_copy), 0, identify_advice);
    if (first_copy == &liveness) {
      program_segv::prepare();
      segv_mask::spares_segv = true;
    }
    liveness = first_copy == &liveness ? Liveness::live : Liveness::dormant;
    errno = program_errno;
  }
  return liveness == Liveness::live;
}

const char* allocator_problem() {
  const DriverScope as_the_program(false);
  if (!reaches_guards({"malloc", "free", 0})) return "the program's allocator hides malloc and free from gpuvm";
  if (!std::ranges::all_of(operator_pairs, reaches_guards))
    return "the program's allocator hides operator new and delete from gpuvm";
  if (locks_around_guards()) return "the program wraps malloc and free in a lock of its own";
  return nullptr;
}

}  // namespace gpuvm::guard
