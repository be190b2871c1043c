// What gpuvm learns from the dynamic loader: an ICD loader finding a driver, libraries that arrive, and
// look-ups that would go around the guards. All that needs the loader's locks is done here, inside the
// program's own calls to it, so that no transfer has to.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/auxv.h>

#include <atomic>
#include <optional>
#include <string_view>

#include "device/cuda/driver.h"
#include "guard/call.h"
#include "guard/patchers.h"
#include "guard/raw_calls.h"
#include "hooks/cuda/driver.h"
#include "memory/lifecycle.h"
#include "os/objects.h"
#include "os/process.h"
#include "os/symbols.h"
#include "preload/allocator/takeover.h"
#include "preload/cuda/front_end.h"
#include "preload/loader/bindings.h"
#include "preload/loader/caller.h"
#include "preload/loader/deep_binding.h"
#include "preload/loader/peers.h"
#include "preload/loader/survey.h"
#include "preload/loader/verbs.h"
#include "preload/opencl/drivers.h"

namespace gpuvm::preload {
namespace {

using guard::Function;
using guard::no_number;
using guard::Symbol;
using guard::Word;

GPUVM_SYMBOL(next_dlsym, "dlsym", no_number, nullptr);
GPUVM_SYMBOL(next_dlvsym, "dlvsym", no_number, nullptr);
GPUVM_SYMBOL(next_dlopen, "dlopen", no_number, nullptr);
GPUVM_SYMBOL(next_dlmopen, "dlmopen", no_number, nullptr);

extern "C" void* gpuvm_inner_dlsym(void* library, const char* name);

// It may have brought CUDA's driver. A child's list of libraries may be locked by a thread that it lacks.
constinit std::atomic<bool> has_opened_library = false;

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { has_opened_library = false; });
}

// For a chooser to return.
template <class... Parameters>
Function as_function(void* (*function)(Parameters...)) {
  return reinterpret_cast<Function>(reinterpret_cast<void*>(function));
}

void* watch_driver(const char* name, void* address) {
  void* hook = hook_driver_symbol(name, address);
  if (hook) watch_loader();
  return hook;
}

// Whoever gets dlsym by its version stands in front of it, or in front of a driver. Like a look-up by version,
// the inner one leaves drivers alone.
enum class Route : uint8_t { dlsym, inner_dlsym, dlvsym };

// What every look-up returns in place of the address that it found.
void* hook_for(void* address, const char* name, Route route) {
  if (void* guard = guard_for(address, name))
    return guard == os::own_symbol("dlsym") && route == Route::dlvsym
               ? reinterpret_cast<void*>(gpuvm_inner_dlsym)
               : guard;
  if (route == Route::dlvsym || os::libc_symbol(name)) return address;
  if (void* hook = route == Route::dlsym ? watch_driver(name, address) : nullptr) return hook;
  // A second copy of gpuvm stays dormant.
  void* own = std::string_view(name).starts_with("gpuvm_") ? os::own_symbol(name) : nullptr;
  return own ? own : address;
}

// The entries jump here, so the return address is the program's.
template <Route route>
void* look_up(void* library, const char* name, const char* version) {
  const Function real = (route == Route::dlvsym ? next_dlvsym : next_dlsym).next();
  void* address = library == RTLD_NEXT
                      ? gpuvm_call_through(address_of(library), address_of(name), address_of(version), real,
                                           find_ret_near(__builtin_return_address(0)))
                      : guard::as_pointer(real(address_of(library), name, version));
  return address ? hook_for(address, name, route) : nullptr;
}

// For a guard whose function this libc is too old to have.
void* look_past_guard(void*, const char* name, const char* version) {
  void* address = guard::as_pointer(next_dlvsym.next()(address_of(RTLD_NEXT), name, version));
  asm volatile("" : "+r"(address));  // what is next depends on the return address, so this must be no tail call
  return address;
}

template <Route route>
Function choose_look_up(void* library, const char* name, const char* version, const void* caller) {
  const Function real = (route == Route::dlvsym ? next_dlvsym : next_dlsym).next();
  if (!name || (route == Route::dlvsym && !version)) return real;
  // A sanitizer asks for what is next while the string functions that it covers do not work yet.
  if (hooks::cuda::is_drivers_name(name) || (library != RTLD_NEXT && has_opened_library)) look_for_cuda();
  if (is_registration(name)) look_for_verbs();
  if (library != RTLD_NEXT && library != RTLD_DEFAULT) return as_function(look_up<route>);
  // These two depend on the caller. But a search of everything ends in libc, at the latest, if that has the
  // name.
  if (!os::libc_symbol(name, version))
    return version && os::own_symbol(name, version) && !os::libc_symbol(name) ? as_function(look_past_guard)
                                                                              : real;
  return library == RTLD_DEFAULT || find_ret_near(caller) ? as_function(look_up<route>) : real;
}

// The caller has its own search path, and its own $ORIGIN.
bool depends_on_caller(std::string_view path) {
  return path.find('/') == path.npos || path.find('$') != path.npos;
}

// Constructors may run before gpuvm has seen their code.
bool may_go_unseen(int flags) {
  return !DriverScope::active() && (flags & RTLD_DEEPBIND || guard::raw_calls_go_unseen());
}

template <Symbol& real, bool path_is_first>
void* open_and_survey(Word a, Word b, Word c) {
  const char* const path = guard::as_pointer<char>(path_is_first ? a : b);
  const int flags = guard::as_int(path_is_first ? b : c);
  const void* ret = nullptr;
  if (depends_on_caller(path)) {
    ret = find_ret_near(__builtin_return_address(0));
    if (!ret)
      ret = find_ret_near(guard::as_pointer(getauxval(AT_ENTRY)));  // generated code counts as the program's
  }
  const auto open = [&](int with_flags) {
    (path_is_first ? b : c) = with_flags;
    return ret ? gpuvm_call_through(a, b, c, real.next(), ret) : guard::as_pointer(real.next()(a, b, c));
  };
  std::optional<UnseenCalls> unseen;
  if (may_go_unseen(flags)) unseen.emplace();
  const bool is_elsewhere = !path_is_first && static_cast<Lmid_t>(a) != LM_ID_BASE;
  void* library = flags & RTLD_DEEPBIND && !is_elsewhere ? open_deeply(path, flags, open) : open(flags);
  if (library && is_elsewhere) notice_namespace(library);
  if (library && (watches_loader || runtime_in_use)) survey_new_objects(), look_for_cuda(), look_for_verbs();
  return library;
}

// Whether gpuvm wants to see the end of the call.
bool notice_opening(const char* path, int flags) {
  if (!path || (flags & RTLD_NOLOAD)) return false;
  has_opened_library = true;
  return watches_loader || runtime_in_use || flags & RTLD_DEEPBIND;
}

}  // namespace

extern "C" {

Function gpuvm_choose_dlsym(void* library, const char* name, Word, const void* caller) {
  if (const Function own = guard::look_up_for_patcher(library, name, caller)) return own;
  return choose_look_up<Route::dlsym>(library, name, nullptr, caller);
}

Function gpuvm_choose_inner_dlsym(void* library, const char* name, Word, const void* caller) {
  return choose_look_up<Route::inner_dlsym>(library, name, nullptr, caller);
}

Function gpuvm_choose_dlvsym(void* library, const char* name, const char* version, const void* caller) {
  return choose_look_up<Route::dlvsym>(library, name, version, caller);
}

Function gpuvm_choose_dlopen(const char* path, int flags) {
  return notice_opening(path, flags) ? as_function(open_and_survey<next_dlopen, true>) : next_dlopen.next();
}

Function gpuvm_choose_dlmopen(Lmid_t name_space, const char* path, int flags) {
  return notice_opening(path, flags) || (path && name_space != LM_ID_BASE)
             ? as_function(open_and_survey<next_dlmopen, false>)
             : next_dlmopen.next();
}

// Every library calls this profiling hook, if there is one, just before its constructors. Those of one that is
// linked with CUDA's driver may use it, or keep the addresses of its functions, and those of one that is bound
// deeply would go around the guards.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the toolchain's name.
[[gnu::visibility("default")]] void __gmon_start__() {
  take_over_allocator();
  DeepBinding::bind_new_objects();
  const os::Object caller = os::object_at(address_of(__builtin_return_address(0)));
  if (!caller.segments.empty() && caller.symbols().needs(cuda::driver_name)) look_for_cuda();
  if (caller.segments.empty() || caller.symbols().find("ibv_reg_mr")) look_for_verbs();
  watch_for_peers(os::wait_for_object_at(address_of(__builtin_return_address(0))));
}
}

}  // namespace gpuvm::preload
