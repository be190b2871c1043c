#include "signals/forwarding.h"

#include <cerrno>
#include <utility>

#include "signals/own_stack.h"

namespace gpuvm::forwarding {
namespace {

// forwarding.S knows the first two.
struct Passage {
  std::atomic<Address> target = 0;
  std::atomic<Address> stack_pointer = 0;  // at the gate, while a call is under way
  siginfo_t* record = nullptr;
};

constinit thread_local Passage passage;
constinit thread_local std::optional<Interruption> interruption;

extern "C" long gpuvm_forward(const Address* words, Passage* passage);
extern "C" [[gnu::visibility("hidden")]] const char gpuvm_refuse[];

bool is_at(const ucontext_t& context, Address instruction) {
  const greg_t* registers = context.uc_mcontext.gregs;
  return static_cast<Address>(registers[REG_RIP]) == instruction &&
         static_cast<Address>(registers[REG_RSP]) == passage.stack_pointer;
}

}  // namespace

long call(const std::array<Address, 7>& words, siginfo_t& record) {
  Address unset = 0;
  passage.target.compare_exchange_strong(unset, os::gpuvm_gate);
  passage.record = &record;
  const long result = gpuvm_forward(words.data(), &passage);
  passage.stack_pointer.store(0, std::memory_order_relaxed);
  return result;
}

bool is_under_way() { return passage.stack_pointer != 0; }

void cut_short(ucontext_t& context) {
  if (!own_stack::is_in_use(context)) return;
  passage.target = address_of(gpuvm_refuse);
  if (is_at(context, os::gpuvm_gate)) context.uc_mcontext.gregs[REG_RIP] = static_cast<greg_t>(passage.target);
}

bool keep_interruption(Interruption arrived, const siginfo_t& record, const ucontext_t& context) {
  if (!is_at(context, os::gpuvm_gate + os::syscall_bytes) || context.uc_mcontext.gregs[REG_RAX] != -EINTR)
    return false;
  passage.stack_pointer = 0;
  arrived.mask = os::change_mask(SIG_BLOCK, 0);
  interruption = arrived;
  *passage.record = record;
  return true;
}

std::optional<Interruption> finish() {
  passage.target.store(0, std::memory_order_relaxed);
  return std::exchange(interruption, std::nullopt);
}

}  // namespace gpuvm::forwarding
