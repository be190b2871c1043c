#include "signals/own_stack.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <cerrno>
#include <new>
#include <tuple>
#include <utility>

#include "os/pages.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/signals.h"
#include "os/thread.h"
#include "signals/trapping.h"

// In signals/switch_stack.S.
extern "C" void gpuvm_call_on_stack(void* argument, void (*work)(void*), gpuvm::Address top);

namespace gpuvm::own_stack {
namespace {

constexpr int auto_disarm = static_cast<int>(1U << 31);  // SS_AUTODISARM
constexpr stack_t no_stack{nullptr, SS_DISABLE, 0};

constinit std::atomic<long> process = 0;
constinit thread_local stack_t programs = no_stack;
constinit thread_local Range given_back;

// Lies above the stack. No destructor is safe to register from a signal handler, so a stack is never freed, and
// goes to a new thread once its owner is found to have ended.
struct alignas(64) Record {
  std::atomic<pid_t> owner;
  Record* next;
  alignas(16) std::array<char, 256> small_stack{};
};
constinit std::atomic<Record*> newest = nullptr, last_tried = nullptr;

Record& record() { return *reinterpret_cast<Record*>(bytes.end); }

// Room for calls of the driver, and for a few frames: 3.5 KiB each with AVX-512, and 12 with AMX.
constexpr size_t mapping_bytes = 256 * KiB;

// Looking at a few for each new thread keeps the ended ones to a fraction.
Record* take_over(pid_t self) {
  for (int tries = 0; tries < 4 && newest; ++tries) {
    const Record* last = last_tried;
    Record* tried = last && last->next ? last->next : newest.load();
    last_tried = tried;
    if (pid_t owner = tried->owner; os::sys(SYS_tgkill, os::sys(SYS_getpid), owner, 0) == -ESRCH &&
                                    tried->owner.compare_exchange_strong(owner, self))
      return tried;
  }
  return nullptr;
}

// Not in the child of a vfork, which shares the thread's variables.
Range obtain() {
  if (process != os::sys(SYS_getpid)) return {};
  if (!given_back.empty()) return std::exchange(given_back, {});
  const size_t size = mapping_bytes - os::page_size() - sizeof(Record);
  Record* found = take_over(os::thread_id());
  if (!found) {
    void* fresh = os::map(mapping_bytes);
    if (!fresh) return {};
    const Range guard_page = os::page_at(address_of(fresh));
    std::ignore = os::protect(guard_page, os::Protection::none);
    found = new (guard_page.data() + guard_page.size() + size) Record{os::thread_id(), newest};
    while (!newest.compare_exchange_weak(found->next, found)) {
    }
  }
  return {address_of(found) - size, address_of(found)};
}

stack_t as_stack(Range range) { return {range.data(), 0, range.size()}; }
bool is_own(const stack_t& stack) { return !bytes.empty() && stack.ss_sp == bytes.data(); }

// As Linux has it: the top counts, and nobody is on a stack that disarms itself.
bool is_on(const stack_t& stack, Address pointer) {
  return !(stack.ss_flags & auto_disarm) && pointer - address_of(stack.ss_sp) - 1 < stack.ss_size;
}

Address stack_pointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RSP]; }
Address here() { return address_of(__builtin_frame_address(0)); }

void remember(const stack_t& stack) {
  const bool is_off = (stack.ss_flags & SS_DISABLE) || stack.ss_size == 0;
  programs = is_off ? no_stack : stack_t{stack.ss_sp, stack.ss_flags & auto_disarm, stack.ss_size};
}

[[gnu::no_sanitize("address", "thread")]] void set_stack(void* stack) {
  os::gpuvm_syscall(reinterpret_cast<long>(stack), 0, 0, 0, 0, 0, SYS_sigaltstack);
}

// Linux refuses the change to a thread that runs on its alternate stack. All signals are blocked.
void tell_linux(stack_t stack) {
  gpuvm_call_on_stack(&stack, set_stack, address_of(record().small_stack.data() + record().small_stack.size()));
}

bool has_switched(const ucontext_t& context) {
  const Range alternate = Range::of(context.uc_stack.ss_sp, context.uc_stack.ss_size);
  return alternate.contains(address_of(&context)) && !is_on(context.uc_stack, stack_pointer(context));
}

// The processor's extended state ends the frame, and says how long it is.
Range extent_of(const ucontext_t& context) {
  constexpr size_t legacy_bytes = 512;
  const Address state = address_of(context.uc_mcontext.fpregs);
  const auto& note = *reinterpret_cast<const _fpx_sw_bytes*>(state + legacy_bytes - sizeof(_fpx_sw_bytes));
  return {address_of(&context) - sizeof(Address),
          state + (note.magic1 == FP_XSTATE_MAGIC1 ? note.extended_size : legacy_bytes)};
}

// Where its calls are not trapped, a runtime such as Go's takes gpuvm's stack for the thread's own. gpuvm has
// stepped down then, and a handler with no other stack to go to stays here.
bool may_be_borrowed() { return level >= Level::staged && programs.ss_size == 0; }

void die_of_overflow() {
  const os::Action fatal;
  os::change_action(SIGSEGV, &fatal);
  os::change_mask(SIG_UNBLOCK, os::signal_bit(SIGSEGV));
  os::sys(SYS_tkill, os::thread_id(), SIGSEGV);
}

}  // namespace

void start() {
  if (!possible) return;
  process = os::sys(SYS_getpid);
  wanted = true;
  install();
}

void install() {
  if (level >= Level::staged) wanted = false;
  if (!wanted || os::sandboxed) return;
  const os::SignalSet before = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  stack_t current = no_stack;
  os::sys(SYS_sigaltstack, nullptr, &current);
  if (bytes.empty() && !(current.ss_flags & SS_ONSTACK) && !(bytes = obtain()).empty()) {
    remember(current);
    const stack_t own = as_stack(bytes);
    os::sys(SYS_sigaltstack, &own, nullptr);
  }
  os::change_mask(SIG_SETMASK, before);
  if (!bytes.empty()) trapping::arm();  // or a raw call would see this stack
}

// The return of an older handler, or a call that no guard saw, may have put another in its place.
bool provide(ucontext_t& context) {
  if (is_own(context.uc_stack) || !wanted || level >= Level::staged || os::sandboxed ||
      (bytes.empty() ? (bytes = obtain()).empty() : process != os::sys(SYS_getpid)))
    return false;
  const os::SignalSet before = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  remember(context.uc_stack);
  tell_linux(context.uc_stack = as_stack(bytes));
  os::change_mask(SIG_SETMASK, before);
  return true;
}

void give_back(ucontext_t* context) {
  if (!is_installed() || os::sandboxed) return;
  const os::SignalSet before = os::change_mask(SIG_BLOCK, ~os::SignalSet{0});
  if (context) context->uc_stack = programs;
  tell_linux(context && programs.ss_flags & auto_disarm ? no_stack : programs);
  given_back = std::exchange(bytes, {});
  os::change_mask(SIG_SETMASK, before);
}

void after_fork_in_child() {
  wanted = false;
  if (!bytes.empty() && !os::sandboxed) record().owner = os::thread_id();
}

void run(void (*work)(void*), void* argument) {
  const os::HandlersPostponed handlers_wait;
  if (bytes.empty() || bytes.contains(here())) return work(argument);
  gpuvm_call_on_stack(argument, work, bytes.end);
}

bool is_installed() {
  stack_t current = no_stack;
  return !bytes.empty() && os::sys(SYS_sigaltstack, nullptr, &current) == 0 && is_own(current) &&
         (os::sandboxed || record().owner == os::thread_id());
}

bool runs_on_programs_stack() { return !bytes.empty() && is_on(programs, here()); }

int exchange(const stack_t* given, stack_t* before, Address callers_stack) {
  constexpr size_t least_bytes = 2048;  // Linux's MINSIGSTKSZ
  stack_t shown = programs;
  if (is_on(programs, callers_stack)) shown.ss_flags |= SS_ONSTACK;
  if (given) {
    const int mode = given->ss_flags & ~auto_disarm;
    if (shown.ss_flags & SS_ONSTACK) return EPERM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE) return EINVAL;
    if (mode != SS_DISABLE && given->ss_size < least_bytes) return ENOMEM;
    const stack_t copy = *given;
    const os::HandlersPostponed postponed;
    remember(copy);
  }
  if (before) *before = shown;
  return 0;
}

bool is_in_use(const ucontext_t& context) {
  return bytes.contains(stack_pointer(context)) && !may_be_borrowed();
}

bool has_frame(const ucontext_t& context) { return is_own(context.uc_stack) && has_switched(context); }

[[gnu::no_sanitize("address")]] void move_frame(const Frame& frame, bool on_alternate, Continuation next) {
  constexpr size_t red_zone = 128, state_alignment = 64;
  ucontext_t& context = *frame.context;
  if (!has_switched(context) || (on_alternate && (!is_own(context.uc_stack) || may_be_borrowed()))) return;
  const Address interrupted = stack_pointer(context);
  const Range alternate = Range::of(programs.ss_sp, programs.ss_size);
  const bool enters = on_alternate && !alternate.empty() && !is_on(programs, interrupted);
  const Range old = extent_of(context);
  const Address shift =
      align_down((enters ? alternate.end : interrupted - red_zone) - old.end, state_alignment);
  const Address begin = old.begin + shift;
  if ((enters || is_on(programs, interrupted)) && begin <= alternate.begin) die_of_overflow();

#ifdef __SANITIZE_ADDRESS__
  ASAN_UNPOISON_MEMORY_REGION(context.uc_stack.ss_sp, context.uc_stack.ss_size);  // of the abandoned frames
#endif
  // Not memcpy, which a sanitizer would check against what was on that stack before.
  Address to = begin, from = old.begin, count = old.size();
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
  auto* moved = reinterpret_cast<ucontext_t*>(address_of(&context) + shift);
  moved->uc_mcontext.fpregs = reinterpret_cast<fpregset_t>(address_of(context.uc_mcontext.fpregs) + shift);
  asm volatile("mov %0, %%rsp; jmp *%1"
               :
               : "r"(begin), "a"(next), "D"(frame.signal), "S"(address_of(frame.info) + shift), "d"(moved),
                 "c"(frame.handler)
               : "memory");
  __builtin_unreachable();
}

// A stack may also be provided while the handler runs.
bool before_handler(ucontext_t& context) {
  if (level >= Level::staged && is_own(context.uc_stack) && !bytes.contains(here())) give_back(&context);
  if (!is_own(context.uc_stack)) return bytes.empty();
  context.uc_stack = programs;
  if (programs.ss_flags & auto_disarm) programs = no_stack;
  return true;
}

void after_handler(ucontext_t& context) {
  if (bytes.empty()) return;
  remember(context.uc_stack);
  context.uc_stack = as_stack(bytes);
}

}  // namespace gpuvm::own_stack
