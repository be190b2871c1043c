// cuGetProcAddress, and the per-thread forms of functions. All arguments are words, so one type serves for all.
#include <string_view>

#include "machine.h"

namespace mock {
namespace {

using Argument = uintptr_t;
using Function = int(Argument, Argument, Argument, Argument, Argument, Argument, Argument, Argument, Argument,
                     Argument, Argument);

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): declarations.
#define ONE_FORM(name, version, release) extern "C" Function name##version;
#define TWO_FORMS(name, version, release, suffix)                                                              \
  ONE_FORM(name, version, release)                                                                             \
  extern "C" int name##version##suffix(Argument a, Argument b, Argument c, Argument d, Argument e, Argument f, \
                                       Argument g, Argument h, Argument i, Argument j, Argument k) {           \
    in_per_thread_form = true;                                                                                 \
    const int result = name##version(a, b, c, d, e, f, g, h, i, j, k);                                         \
    in_per_thread_form = false;                                                                                \
    return result;                                                                                             \
  }
#include "functions.inc"
#undef ONE_FORM
#undef TWO_FORMS
// NOLINTEND(bugprone-macro-parentheses)

extern "C" int cuGetProcAddress(const char* name, void** address, int release, uint64_t flags);
extern "C" int cuGetProcAddress_v2(const char* name, void** address, int release, uint64_t flags, int* status);

namespace {

struct Export {
  std::string_view name;
  int release;
  void *legacy_form, *per_thread_form;
};

template <class Legacy, class PerThread>
Export row(std::string_view name, int release, Legacy* legacy_form, PerThread* per_thread_form) {
  return {name, release, reinterpret_cast<void*>(legacy_form), reinterpret_cast<void*>(per_thread_form)};
}

// The versions of a name are in order.
const Export exports[] = {
#define ONE_FORM(name, version, release) row(#name, release, name##version, name##version),
#define TWO_FORMS(name, version, release, suffix) row(#name, release, name##version, name##version##suffix),
#include "functions.inc"
    ONE_FORM(cuGetProcAddress, , 11030) ONE_FORM(cuGetProcAddress, _v2, 12000)};

}  // namespace

extern "C" {

int cuGetProcAddress_v2(const char* name, void** address, int release, uint64_t flags, int* status) {
  constexpr int found = 0, unknown = 1, too_new = 2;
  if (!name || !address || flags > per_thread_forms) return invalid_value;
  *address = nullptr;
  bool is_known = false;
  for (const Export& each : exports) {
    if (each.name != name) continue;
    is_known = true;
    if (each.release <= release) *address = flags == per_thread_forms ? each.per_thread_form : each.legacy_form;
  }
  answer(status, *address ? found : is_known ? too_new : unknown);
  return success;
}

int cuGetProcAddress(const char* name, void** address, int release, uint64_t flags) {
  TRY(cuGetProcAddress_v2(name, address, release, flags, nullptr));
  return *address ? success : not_found;
}

}  // extern "C"

}  // namespace mock
