#include "os/protection_keys.h"

#include <cpuid.h>

#include <atomic>
#include <csignal>
#include <cstdint>

namespace gpuvm::os {
namespace {

constexpr unsigned rights_component = 9;  // of the extended state
constexpr uint32_t no_keys = UINT32_MAX;

// Asking the processor is slow in a virtual machine.
uint32_t place_of_rights() {
  static constinit std::atomic<uint32_t> known = 0;
  if (known) return known;
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(c & bit_OSPKE)) return known = no_keys;
  __get_cpuid_count(0xd, rights_component, &a, &b, &c, &d);
  return known = b;
}

}  // namespace

void restore_key_rights(const ucontext_t& context) {
  const auto* const state = reinterpret_cast<const _xstate*>(context.uc_mcontext.fpregs);
  const uint32_t place = place_of_rights();
  if (place == no_keys) return;
  const bool is_saved = state->xstate_hdr.xstate_bv >> rights_component & 1;
  const uint32_t rights = is_saved ? reinterpret_cast<const uint32_t*>(state)[place / sizeof(uint32_t)] : 0;
  asm volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

}  // namespace gpuvm::os
