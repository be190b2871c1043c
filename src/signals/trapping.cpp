#include "signals/trapping.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include <climits>

#include "os/known_threads.h"
#include "os/objects.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/symbols.h"
#include "os/tasks.h"
#include "os/thread.h"
#include "signals/segv_mask.h"

namespace gpuvm::trapping {
namespace {

constinit std::atomic<char> selector = SYSCALL_DISPATCH_FILTER_ALLOW;
constinit std::atomic<bool> prepared = false, has_stopped = false;
constinit Range libc_text, loader_text;
constinit Address libc_gate = 0;

constinit thread_local bool is_ending = false;
constinit pthread_key_t end_key = 0;
constinit bool has_end_key = false;

Range text_around(Address address) {
  const os::Object object = os::wait_for_object_at(address);
  const Elf64_Phdr* segment = object.segment_at(address);
  return segment ? object.range_of(*segment) : Range{};
}

// libc ends the wrapper of a call that cannot fail with these two instructions.
Address find_gate() {
  constexpr std::string_view syscall_and_ret = "\x0f\x05\xc3";
  const auto* const wrapper = static_cast<const char*>(os::libc_symbol("getppid"));
  const size_t place = std::string_view(wrapper, 32).find(syscall_and_ret);
  return place == std::string_view::npos ? 0 : address_of(wrapper + place);
}

long switch_off() { return os::sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0); }

bool may_arm() { return !is_armed && is_on() && !is_ending; }

// With signals blocked. Takes the thread's mask, and returns what that has to be from now on.
os::SignalSet switch_on(os::SignalSet mask) {
  const segv_mask::StandIn& stand_in = segv_mask::stand_in_for(SIGSYS);
  if (!os::spares_sigsys && stand_in.is_meant_by(mask)) return has_met_conflict = true, mask;
  if (!std::exchange(os::spares_sigsys, true)) mask &= ~stand_in.bit();
  os::change_mask(SIG_UNBLOCK, stand_in.real_bit());
  is_armed = os::sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, libc_text.begin,
                     libc_text.size(), &selector) == 0;
  if (is_armed) watch_thread_end(), os::known_threads.insert(os::thread_id());
  return segv_mask::deliverable(mask);
}

// libc blocks all signals a moment later, and may call the allocator after that. Before, the thread empties its
// cache of the allocator's, under locks and unseen by the guards.
void before_thread_ends(void* round) {
  if (address_of(round) < PTHREAD_DESTRUCTOR_ITERATIONS)
    return void(pthread_setspecific(end_key, reinterpret_cast<void*>(address_of(round) + 1)));
  if (os::sandboxed) return;
  is_ending = true;
  disarm();
  using Postponed = os::HandlersPostponed;
  if (any_arrays()) os::change_mask(SIG_BLOCK, ~(Postponed::deliverable | Postponed::let_through));
}

// It is made early, since libc sets the first 32 keys with no lock or allocation.
[[gnu::constructor]] void make_end_key() {
  has_end_key = pthread_key_create(&end_key, before_thread_ends) == 0;
}

}  // namespace

const char* prepare() {
  if (prepared) return nullptr;
  // A debugger would stop at each trap, and Valgrind would trap its own calls.
  if (os::is_traced() || os::first_symbol("_vgnU_freeres")) return "a debugger is attached";
  if (os::sandboxed || switch_off() != 0) return "Linux will not trap them";
  libc_gate = find_gate();
  libc_text = text_around(libc_gate);
  loader_text = text_around(_r_debug.r_brk);
  if (libc_text.empty()) return "libc is of a kind that gpuvm does not know";
  prepared = true;
  return nullptr;
}

bool is_prepared() { return prepared; }

void start() {
  os::gpuvm_gate = libc_gate;
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  if (has_stopped) stop();
}

void stop() {
  has_stopped = true;
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
}

bool is_on() { return selector == SYSCALL_DISPATCH_FILTER_BLOCK; }

void arm() {
  if (!may_arm()) return;
  const os::SignalSet mask = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  os::change_mask(SIG_SETMASK, is_armed ? mask : switch_on(mask));
}

void arm(ucontext_t& context) {
  os::SignalSet& mask = segv_mask::bits_of(context.uc_sigmask);
  if (may_arm()) mask = switch_on(mask);
}

void disarm() {
  if (!std::exchange(is_armed, false)) return;
  os::known_threads.erase(os::thread_id());
  switch_off();
}

bool is_trap(const siginfo_t& info) {
  constexpr int user_dispatch = 2;  // SYS_USER_DISPATCH
  return info.si_code == user_dispatch && is_armed;
}

bool is_in_loader(Address instruction) { return loader_text.contains(instruction); }

void watch_thread_end() {
  if (has_end_key && !pthread_getspecific(end_key)) pthread_setspecific(end_key, reinterpret_cast<void*>(1));
}

}  // namespace gpuvm::trapping
