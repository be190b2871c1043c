// The parameters of gpuvm_ctl.
#include <dlfcn.h>

#include "guard/probes.h"
#include "linked/runtime.h"
#include "memory/device_cache.h"
#include "memory/lifecycle.h"
#include "memory/release.h"
#include "os/settings.h"
#include "os/symbols.h"
#include "signals/collector.h"

using namespace gpuvm;
using namespace gpuvm::linked;

namespace {

static_assert(static_cast<int>(Publisher::stop) == GPUVM_PUBLISHER_STOP);
static_assert(static_cast<int>(Policy::lazy) == GPUVM_POLICY_LAZY &&
              static_cast<int>(Policy::off) == GPUVM_POLICY_OFF);
static_assert(Settings::by_device == static_cast<size_t>(-1));

constinit std::atomic<int> collector_signal = SIGPWR;
constinit std::atomic<bool> collector_blocked = true;
constinit std::atomic<bool> without_effect = false;

// Today's Mono stops threads with a real-time signal that it chooses as it starts, and does not tell.
os::SignalSet signals_of_mono() {
  if (os::real_dlsym()(RTLD_DEFAULT, "mono_jit_init")) return ~(os::signal_bit(SIGRTMIN) - 1);
  dlerror();
  return 0;
}

void apply_collector() {
  os::HandlersPostponed::let_through = collector_blocked ? 0 : os::signal_bit(collector_signal);
  os::collector_signals = collector_blocked ? os::signal_bit(collector_signal) | signals_of_mono() : 0;
  if (!guard::is_live()) keep_collector_out_of_libc();
}

void apply_device_budget() {
  for (Device* device : usable_devices()) shrink_cache(*device, cache_budget(*device));
}

// Those that still fit and pay are pinned again.
void apply_pin_budget() { retire_all_pins(); }

void apply_policy() {
  if (settings.policy == Policy::off) release(Range::everything());
}

struct Exchange {
  ptrdiff_t old_value;
  std::optional<ptrdiff_t> new_value;
  void (*apply)() = nullptr;  // what the change still needs, once no lock is held

  template <class Value>
  int with(std::atomic<Value>& variable, ptrdiff_t least, ptrdiff_t most, void (*then)() = nullptr) {
    old_value = static_cast<ptrdiff_t>(variable.load());
    if (!new_value) return 0;
    if (*new_value < least || *new_value > most)
      return fail(GPUVM_EARG, "the parameter cannot have that value");
    variable = static_cast<Value>(*new_value);
    apply = then;
    return 0;
  }
};

int exchange_parameter(int parameter, Exchange& exchange) {
  const os::Locked locked(setup_mutex);
  if (const int error = read_environment_once()) return error;
  switch (parameter) {
    case GPUVM_CTL_COLLECTOR_SIGNAL: return exchange.with(collector_signal, 1, NSIG - 1, apply_collector);
    case GPUVM_CTL_BLOCK_COLLECTOR: return exchange.with(collector_blocked, 0, 1, apply_collector);
    case GPUVM_CTL_SYNC_AT_UNLINK: return exchange.with(sync_at_unlink, 0, 1);
    case GPUVM_CTL_PUBLISHER: return exchange.with(settings.publisher, 0, GPUVM_PUBLISHER_STOP);
    case GPUVM_CTL_DEVICE_BUDGET:
      return exchange.with(settings.device_budget, -1, PTRDIFF_MAX, apply_device_budget);
    case GPUVM_CTL_PIN_BUDGET:
      settings.pin_budget = pin_budget();
      return exchange.with(settings.pin_budget, 0, PTRDIFF_MAX, apply_pin_budget);
    case GPUVM_CTL_POLICY: return exchange.with(settings.policy, 0, GPUVM_POLICY_OFF, apply_policy);
    case GPUVM_CTL_PRINT_ERRORS: return exchange.with(print_errors, 0, 1);
    case GPUVM_CTL_PIN_FOR_CUDA: return exchange.with(without_effect, 0, 1);
    default: return fail(GPUVM_EARG, "the parameter is not a GPUVM_CTL_ one");
  }
}

}  // namespace

void linked::block_collector(bool blocked) {
  collector_blocked = blocked;
  apply_collector();
}

int gpuvm_ctl(int parameter, ptrdiff_t* old_value, const ptrdiff_t* new_value) {
  if (!old_value && !new_value) return fail(GPUVM_ENULL, "both the old and the new value are null");
  // The two values are the program's memory, which is not to be touched under a lock.
  Exchange exchange{};
  if (new_value) exchange.new_value = *new_value;
  if (const int error = exchange_parameter(parameter, exchange)) return error;
  if (exchange.apply) exchange.apply();
  if (old_value) *old_value = exchange.old_value;
  return 0;
}
