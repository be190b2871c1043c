#include "stats/call_site.h"

#include <cerrno>

#include "os/fault_escape.h"
#include "os/hash.h"
#include "os/pages.h"
#include "stats/python_stack.h"
#include "stats/tables.h"

namespace gpuvm {
namespace {

// Unwinding takes longer than a small transfer, and programs come back to the same few stacks. An entry is
// filled once.
struct Known {
  static constexpr uint64_t being_filled = 2;
  std::atomic<uint64_t> key;  // of the origin and Python's frames; odd
  StackId stack;
  Trail trail;
};
constexpr size_t most_known = 4096, most_probes = 64;
constinit std::atomic<Known*> known_stacks = nullptr;

// Looks for this stack among the known, or else for a place for it.
Known* find_known(uint64_t key, bool& is_found) {
  Known* const table = known_stacks;
  for (size_t probe = 0; table && probe < most_probes; ++probe) {
    Known& known = table[(key / 2 + probe) % most_known];
    const uint64_t owner = known.key;
    is_found = owner == key && known.trail.is_intact();
    if (is_found || owner == 0) return &known;
  }
  return nullptr;
}

// `guarded` runs what reads the program's memory, and may cut it short.
template <class Guarded>
StackId find_stack_from(Origin origin, Guarded guarded) {
  const int programs_errno = errno;
  uint64_t key = 0;
  Known* known = nullptr;
  bool is_found = false;
  Recording::Frames frames;
  Trail trail;
  guarded([&] {
    frames = {};
    const uint64_t script = python::fingerprint();
    key = os::mix(os::mix(script, origin.instruction), origin.stack_pointer) | 1;
    known = find_known(key, is_found);
    if (is_found) return;
    python::read_stack(frames.script);
    read_native_stack(
        origin, script ? python::is_in_interpreter : +[](Address) { return false; }, frames.native, trail);
  });
  errno = programs_errno;
  if (is_found) return known->stack;
  const StackId stack = find_stack(frames);
  if (uint64_t nobody = 0;
      known && trail.is_whole && known->key.compare_exchange_strong(nobody, Known::being_filled)) {
    known->stack = stack;
    known->trail = trail;
    known->key = key;
  }
  return stack;
}

}  // namespace

void prepare_call_sites() {
  static constinit std::atomic<bool> has_begun = false;
  if (!recording || has_begun.exchange(true)) return;
  load_unwinder();
  os::for_each_object([](const os::Object& object) {
    adopt_if_unwinder(object);
    python::adopt_if_interpreter(object);
  });
  known_stacks = static_cast<Known*>(os::map(most_known * sizeof(Known)));
}

[[gnu::noinline]] SiteId find_call_site(const char* call) {
  return find_site(call, find_stack_from(Origin::of_caller(), [](auto read) { read(); }));
}

// Hand-written code, such as a BLAS kernel, may misdescribe its frames.
StackId find_stack_of_touch(Origin origin) {
  return find_stack_from(origin, [](auto read) { os::escape_faults_of(read); });
}

}  // namespace gpuvm
