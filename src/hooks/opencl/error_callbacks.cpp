// A context's error callback is never due, and may come at any moment. While there are arrays it runs where it
// can wait for a fetch: after the call that failed, or on a thread of its own. OpenCL lets it be asynchronous.
#include "hooks/opencl/call.h"

namespace gpuvm::hooks {
namespace {

struct Listener {
  ErrorFunction function;
  void* data;
};

os::Vector<char> copy_of(const void* bytes, size_t size) {
  os::Vector<char> copy;
  copy.resize(size);
  std::copy_n(static_cast<const char*>(bytes), size, copy.begin());
  return copy;
}

}  // namespace

struct ErrorReport {
  Listener listener;
  os::Vector<char> text, details;
  ErrorReport* next = nullptr;

  void deliver() {
    listener.function(text.data(), details.data(), details.size(), listener.data);
    os::destroy(this);
  }
};

namespace {

void deliver_on_new_thread(ErrorReport& report) {
  const ProgramScope scope;
  run_on_new_thread([](void* opaque) -> void* { return static_cast<ErrorReport*>(opaque)->deliver(), nullptr; },
                    &report);
}

void on_error(const char* text, const void* details, size_t size, void* opaque) {
  // gpuvm's own calls are made under one of its locks, or in the place of a transfer.
  if (in_substitution || os::HandlersPostponed::active()) return;
  const Listener& listener = *static_cast<Listener*>(opaque);
  if (!any_shadowed_arrays()) {
    const ProgramScope scope;
    return listener.function(text, details, size, listener.data);
  }
  auto& report = *os::create<ErrorReport>(listener, copy_of(text, text ? strlen(text) + 1 : 0),
                                          copy_of(details, details ? size : 0));
  if (!in_program_call) return deliver_on_new_thread(report);
  ErrorReport** end = &errors_of_call;
  while (*end) end = &(*end)->next;
  *end = &report;
}

}  // namespace

// Nothing tells when the driver has made its last call, so the two words are never freed.
void wrap_error_callback(ErrorFunction& function, void*& data) {
  if (!function || !front_end) return;
  data = os::create<Listener>(function, data);
  function = on_error;
}

void report_errors_of_call() {
  const ProgramScope scope;
  while (errors_of_call) std::exchange(errors_of_call, errors_of_call->next)->deliver();
}

}  // namespace gpuvm::hooks
