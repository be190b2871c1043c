#include "stats/call_site.h"

#include <cerrno>

#include "os/fault_escape.h"
#include "os/hash.h"
#include "os/pages.h"
#include "stats/native_stack.h"
#include "stats/python_stack.h"
#include "stats/tables.h"

namespace gpuvm {
namespace {

// Unwinding takes longer than a small transfer, and programs come back to the same few stacks. An entry is
// filled once.
struct Known {
  static constexpr uint64_t being_filled = 2;
  std::atomic<uint64_t> key;  // of the innermost frame and Python's frames; odd
  StackId stack;
  Trail trail;
};
constexpr size_t most_known = 4096, most_probes = 64;
constinit std::atomic<Known*> known_stacks = nullptr;

// This stack's entry, or else a free one for it, or null.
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

StackId find_stack_from(const os::Registers& registers, Address programs_stack, Locking locking) {
  const bool borrows = os::can_escape_faults && python::is_thread_without_frames();
  const python::Frames whose = borrows ? python::Frames::main_threads : python::Frames::own;
  const auto in_python = [&](auto read) { borrows ? os::escape_faults_of(read) : read(); };

  uint64_t script = 0;
  in_python([&] { script = python::fingerprint(whose); });
  const uint64_t key = os::mix(os::mix(script, registers.instruction()), programs_stack) | 1;
  bool is_found = false;
  Known* const known = find_known(key, is_found);
  if (is_found) return known->stack;

  Recording::Frames frames{};
  frames.is_main_threads = borrows;
  bool is_steady = false;
  in_python([&] {
    python::read_stack(whose, frames.script);
    is_steady = python::fingerprint(whose) == script;
  });
  const int programs_errno = errno;
  const auto is_end = script && !borrows ? python::is_in_interpreter : +[](Address) { return false; };
  const Trail trail = read_native_stack(registers, locking, is_end, frames.native);
  errno = programs_errno;
  const StackId stack = find_stack(frames);
  if (uint64_t nobody = 0;
      known && is_steady && known->key.compare_exchange_strong(nobody, Known::being_filled)) {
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
  os::for_each_object(python::adopt_if_interpreter);
  known_stacks = static_cast<Known*>(os::map(most_known * sizeof(Known)));
}

SiteId find_call_site(const char* call) {
  const os::Registers registers = os::Registers::here();
  return find_site(call, find_stack_from(registers, registers.stack_pointer(), Locking::where_needed));
}

StackId find_stack_of_touch(const os::Registers& registers) {
  return find_stack_from(registers, registers.stack_pointer(), Locking::never);
}

StackId stack_through(const void* local) {
  const os::Registers registers = os::Registers::here();
  return find_stack_from(registers, address_of(local), Locking::never);
}

}  // namespace gpuvm
