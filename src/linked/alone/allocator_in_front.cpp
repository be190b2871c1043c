// An allocator that is loaded before libgpuvm.so, such as tcmalloc or AddressSanitizer's, goes around the
// guards. A handler that interrupted it and touched an array would wait for a fetch, and that for its lock. So
// its functions are led through thunks that postpone handlers.
#include <algorithm>
#include <string_view>

#include "guard/call.h"
#include "guard/probes.h"
#include "os/rebind.h"
#include "os/slots.h"
#include "os/symbols.h"
#include "signals/postpone.h"

namespace gpuvm::linked {
namespace {

using guard::Word;

bool is_allocator_function(std::string_view name) {
  constexpr std::string_view functions[] = {
      "malloc",         "calloc", "realloc", "reallocarray", "memalign",           "aligned_alloc",
      "posix_memalign", "valloc", "pvalloc", "free",         "free_aligned_sized", "free_sized"};
  constexpr std::string_view operators[] = {"_Znw", "_Zna", "_Zdl", "_Zda"};
  return std::ranges::find(functions, name) != std::end(functions) ||
         std::ranges::any_of(operators, [&](std::string_view start) { return name.starts_with(start); });
}

template <size_t slot>
struct Thunk {
  static Word call(Word a, Word b, Word c);
};
using Thunks = os::Slots<Thunk, 48>;
using Real = Word (*)(Word, Word, Word);

// It has a frame pointer, by which a sanitizer finds the caller.
[[gnu::noinline]] Word call_marked(Word a, Word b, Word c, Real real) {
  asm volatile("" : : "r"(__builtin_frame_address(0)));
  const InFrontAllocator handlers_wait;
  return real(a, b, c);
}

template <size_t slot>
Word Thunk<slot>::call(Word a, Word b, Word c) {
  const auto real = reinterpret_cast<Real>(Thunks::targets[slot].load());
  return runtime_in_use ? call_marked(a, b, c, real) : real(a, b, c);
}

// At load, before the program keeps the address of a function. ThreadSanitizer postpones handlers itself.
[[gnu::constructor]] void mark_allocator_in_front() {
  void* const first = os::first_symbol("malloc");
  if (first == os::own_symbol("malloc") || first == os::libc_symbol("malloc")) return;
  const os::Object allocator = os::wait_for_object_at(address_of(first));
  if (!allocator.is_library() || allocator.symbols().find("__tsan_init") || !guard::is_live()) return;
  os::redirect(allocator, is_allocator_function,
               [](const char*, Address real) { return address_of(Thunks::wrap(guard::as_pointer(real))); });
}

}  // namespace
}  // namespace gpuvm::linked
