#include "hooks/cuda/call.h"

#include "hooks/unknown_call.h"
#include "memory/device_cache.h"
#include "memory/step_down.h"
#include "signals/postpone.h"
#include "stats/counters.h"

namespace gpuvm::hooks::cuda {
namespace {

constexpr size_t most_words = 17;

// Words beyond the real arguments are passed on unread.
[[gnu::no_sanitize("address", "thread")]] int call_real(const Call& call) {
  const Address* const w = call.words;
  return reinterpret_cast<int (*)(...)>(call.function.real)(w[0], w[1], w[2], w[3], w[4], w[5], w[7], w[8],
                                                            w[9], w[10], w[11], w[12], w[13], w[14], w[15],
                                                            w[16], call.floats[0], call.floats[1]);
}

int call_in_turn(const Call& call) {
  const Enqueuing enqueuing(call.function.enqueues ? current_context() : nullptr);
  return call_real(call);
}

}  // namespace

Stream Call::stream() const {
  const Address named = names_stream() ? (*this)[function.signature.find('q')] : 0;
  return reinterpret_cast<Stream>(!named && function.is_per_thread ? per_thread_stream : named);
}

// Not only allocations take memory: so do a new context, a module, and a kernel's first launch.
int Call::forward() const {
  const SignalsBlocked blocked(collector_signals |
                               (any_arrays() && function.duty != wait ? unrelayed_signals() : 0));
  const DriverScope in_driver(front_end.load());
  DeviceShortage shortage;
  int error = call_in_turn(*this);
  while (error == out_of_memory && shortage.yield(Yield::half)) error = call_in_turn(*this);
  return error;
}

// Handlers run meanwhile, since one may be the program's watchdog.
int wait(Call& call) {
  const os::LongWait waiting;
  const int error = call.forward();
  if (call.names_stream())
    SiteScope::note_end_of(call.stream());
  else if (std::string_view(call.function.name).starts_with("cuCtx"))
    SiteScope::note_end_of_all_queues();
  return error;
}

// Its name tells whether it may end a context or begin a capture, or keep pointers that lie deep.
int unknown(Call& call) {
  const std::string_view name = call.function.name;
  const auto mentions = [&](auto... words) { return ((name.find(words) != name.npos) || ...); };
  const Level needed = !name.starts_with("cu") || mentions("Ctx", "Capture", "Checkpoint") ? Level::untouched
                       : mentions("Memcpy", "Graph", "Host")                               ? Level::staged
                                                                                           : Level::lazy;
  if (level < needed)
    step_down(needed, os::Text("the program calls ", name, ", which gpuvm does not know").c_str(),
              "Upgrade gpuvm, or report this.");
  const UnknownCall any_memory(call.function.name, {call.words, most_words});
  return call.forward();
}

int too_old(Call& call) {
  if (level < Level::untouched)
    step_down(Level::untouched, "the driver is older than CUDA 11.2", "Upgrade it.");
  return call.forward();
}

// A call that comes from a driver, NVIDIA's OpenCL among them, is none of the program's.
extern "C" int gpuvm_cuda_call(Address* words, unsigned number, double first, double second) {
  Call call{function_numbered(number), words, {first, second}};
  if (DriverScope::active() || in_forked_child) return call_real(call);
  static constinit std::atomic<bool> in_use = false;
  if (!in_use && front_end && call.function.duty != look_up && !in_use.exchange(true))
    front_end.load()->on_first_call();
  const int error = call.function.duty(call);
  if (!call.function.counted || error != success) return error;
  count(*call.function.counted);
  if (call.function.counted == Counter::kernels) SiteScope::note_kernel_in(call.stream());
  return error;
}

}  // namespace gpuvm::hooks::cuda
