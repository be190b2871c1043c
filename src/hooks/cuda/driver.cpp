#include "hooks/cuda/driver.h"

#include <cerrno>

#include "hooks/cuda/call.h"
#include "memory/step_down.h"
#include "os/rebind.h"

namespace gpuvm::hooks::cuda {
namespace {

enum class State : uint8_t { unseen, too_old, hooked };

constinit os::Mutex mutex(os::Rank::hooking);
constinit std::atomic<State> state = State::unseen;

void require_written(bool is_written) {
  if (!is_written)
    step_down(Level::untouched, "Linux does not let gpuvm see the calls to CUDA",
              "Let the process change the protection of its libraries.");
}

void rewrite_symbols(const os::Object& driver, bool is_too_old) {
  const os::DynamicSymbols symbols = driver.symbols();
  for (const Elf64_Sym& symbol : symbols.all()) {
    const char* const name = symbols.name_of(symbol);
    if (!os::defines_function(symbol) || !is_drivers_name(name)) continue;
    const Address real = driver.base + symbol.st_value;
    add_function(name, real, is_too_old);
    if (const Address hook = hook_for(real); hook && hook != real)
      require_written(driver.overwrite(address_of(&symbol.st_value), hook - driver.base));
  }
}

// For the references that the loader has resolved already.
void lead_to_hooks(const os::Object& object) {
  require_written(os::rebind(object, [](const char* name, Address bound) {
    const Address hook = is_drivers_name(name) ? hook_for(bound) : 0;
    return hook != bound ? hook : 0;
  }));
}

// Whether this thread was the one. It needs no lock of the loader's, which a thread that waits here may hold.
bool hook(const os::Object& driver) {
  const os::Locked locked(mutex);
  if (state != State::unseen) return false;
  const bool is_complete = find_functions(driver);
  rewrite_symbols(driver, !is_complete);
  state = is_complete ? State::hooked : State::too_old;
  return true;
}

}  // namespace

bool hook_loaded_driver() {
  if (state != State::unseen || in_forked_child) return state == State::hooked;
  const int program_errno = errno;
  if (const os::Object driver = loaded_driver(); !driver.segments.empty() && hook(driver))
    os::for_each_object_since(0, [&](const os::Object& object) {
      if (object.base != driver.base) lead_to_hooks(object);
    });
  errno = program_errno;
  return state == State::hooked;
}

// (name, answer, ...). The answers are the driver's exports, which it does not take from its symbol table.
int look_up(Call& call) {
  const int error = pass(call);
  auto* const answer = call.pointer<Address>(1);
  if (error != success || !answer || !*answer) return error;
  const Address real = *answer;
  if (!hook_for(real)) {
    const os::Locked locked(mutex);
    add_function("a function without a name", real);
  }
  if (const Address hook = hook_for(real)) *answer = hook;
  return error;
}

}  // namespace gpuvm::hooks::cuda
