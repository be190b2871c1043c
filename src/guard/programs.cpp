// Starting another program. Nothing is held: after a vfork, the hold of a call that never returns would stay
// with the parent.
#include <alloca.h>
#include <unistd.h>

#include <cstdarg>

#include "guard/buffers.h"
#include "guard/forks.h"
#include "guard/real_mask.h"
#include "memory/lifecycle.h"
#include "memory/release.h"
#include "os/world.h"
#include "signals/trapping.h"

namespace gpuvm::guard {
namespace {

// Which arguments are the path and the two vectors; null if the call has none.
template <Word Call::*path, Word Call::*arguments, Word Call::*environment>
void settle_arguments(const Call& call) {
  if constexpr (path != nullptr) Buffers::text(call.*path);
  if constexpr (arguments != nullptr) settle_texts(call.*arguments);
  if constexpr (environment != nullptr)
    settle_texts(call.*environment);
  else
    settle_texts(address_of(environ));
}

template <Word Call::*path, Word Call::*arguments, Word Call::*environment>
Word start(Call& call) {
  settle_arguments<path, arguments, environment>(call);
  const TrueMask inherited;
  return call.forward();
}

template <Word Call::*path, Word Call::*arguments, Word Call::*environment>
Word replace(Call& call) {
  if (!runtime_in_use || is_vfork_child() || in_forked_child) return start<path, arguments, environment>(call);
  // Only a linked array can lie in memory that outlasts the program. The others are left alone, since the
  // caller may be a handler that has interrupted the driver.
  if (linked_array_count != 0) release(Range::everything());
  settle_arguments<path, arguments, environment>(call);
  // A signal that stops this thread for publishing would stay pending, and kill the new program.
  const os::StoppingBarred barred;
  const TrueMask inherited;
  return call.forward();
}

constexpr Guard by_path = replace<&Call::a, &Call::b, nullptr>;
constexpr Guard with_environment = replace<&Call::a, &Call::b, &Call::c>;
constexpr Guard by_descriptor = replace<nullptr, &Call::b, &Call::c>;
constexpr Guard in_directory = replace<&Call::b, &Call::c, &Call::d>;
constexpr Guard by_shell = start<&Call::a, nullptr, nullptr>;

// libc stores the child's id or descriptor with every signal blocked.
Word spawn(Call& call) {
  Buffers held(call);
  held.out<pid_t>(call.a);
  return start<&Call::b, &Call::e, &Call::f>(call);
}

// It waits for the command, and SIGSEGV cannot stay blocked for so long.
Word run_command(Call& call) {
  Buffers::text(call.a);
  settle_texts(address_of(environ));
  bequeath_ignored_signals();
  const Word status = call.forward();
  if (trapping::is_armed) segv_mask::repair();  // libc has put back a mask that may be older than that
  return status;
}

Word start_with_list(Guard guard, Symbol& vector_form, Word path, Word first, va_list list) {
  va_list counted;
  va_copy(counted, list);
  size_t count = 1;
  for (Word argument = first; argument; argument = va_arg(counted, Word)) ++count;
  va_end(counted);
  auto* arguments = static_cast<Word*>(alloca(count * sizeof(Word)));
  arguments[0] = first;
  for (size_t index = 1; index < count; ++index) arguments[index] = va_arg(list, Word);
  const Word environment = guard == with_environment ? va_arg(list, Word) : 0;
  Call call{vector_form.next(), no_number, path, address_of(arguments), environment, 0, 0, 0, 0};
  return guard(call);
}

}  // namespace

GUARD_FUNCTION(execv, by_path);
GUARD_FUNCTION(execvp, by_path);
GUARD_BOTH(execve, with_environment);
GUARD_FUNCTION(execvpe, with_environment);
GUARD_FUNCTION(fexecve, by_descriptor);
GUARD_BOTH(execveat, in_directory);
GUARD_FUNCTION(posix_spawn, spawn);
GUARD_FUNCTION(posix_spawnp, spawn);
GUARD_FUNCTION(pidfd_spawn, spawn);
GUARD_FUNCTION(pidfd_spawnp, spawn);
GUARD_FUNCTION(popen, by_shell);
GUARD_FUNCTION(_IO_popen, by_shell);
GUARD_FUNCTION(system, run_command);

#define GUARD_LIST(name, vector_form, guard)                                             \
  GPUVM_SYMBOL(symbol_##name, #name, no_number, nullptr);                                \
  GPUVM_EXPORT(name, (Word path, Word first, ...)) {                                     \
    va_list list;                                                                        \
    va_start(list, first);                                                               \
    const Word result = start_with_list(guard, symbol_##vector_form, path, first, list); \
    va_end(list);                                                                        \
    return result;                                                                       \
  }                                                                                      \
  static_assert(true)

GUARD_LIST(execl, execv, by_path);
GUARD_LIST(execlp, execvp, by_path);
GUARD_LIST(execle, execve, with_environment);

}  // namespace gpuvm::guard
