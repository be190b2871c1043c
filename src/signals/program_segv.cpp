#include "signals/program_segv.h"

#include <ucontext.h>

#include <array>
#include <utility>

#include "os/lock.h"
#include "os/process.h"
#include "os/symbols.h"
#include "os/thread.h"
#include "signals/early_threads.h"
#include "signals/forwarding.h"
#include "signals/own_stack.h"
#include "signals/postpone.h"
#include "signals/relay.h"
#include "signals/segv_mask.h"
#include "signals/trapping.h"

namespace gpuvm::program_segv {
namespace {

using segv_mask::bits_of;

constexpr unsigned long has_restorer = 0x0400'0000;  // SA_RESTORER
constexpr os::SignalSet handler_blocks = ~os::signal_bit(os::libc_signal);

// Where no guard hides it, a later handler of the program's learns of gpuvm's and may chain to it or put it
// back. So each return to the front uses another entry point, which stands for the action that it displaced.
constexpr size_t levels = 8;

// For SIGSEGV or SIGSYS.
struct Front {
  std::array<Action, levels> displaced{};
  size_t level = 0;
  std::atomic<Handler> runtime_handler = nullptr;
  std::atomic<long> process = 0;  // not the child of a vfork, which shares this memory

  Action& action() { return displaced[level]; }
};

constinit std::array<Front, 2> fronts;
Front& front_of(int signal) { return fronts[signal == SIGSYS]; }

constinit thread_local size_t entered_level = 0;
constinit thread_local bool entered_by_linux = false;

constinit os::Mutex mutex(os::Rank::signals);
constinit std::atomic<int (*)(int, const struct sigaction*, struct sigaction*)> libc_sigaction = nullptr;

// SIGSEGV too is blocked, as its handler takes this lock.
class ActionsLocked {
 public:
  ActionsLocked() : before_(os::change_mask(SIG_BLOCK, ~os::SignalSet{0})) { mutex.lock(); }
  ActionsLocked(const ActionsLocked&) = delete;
  ~ActionsLocked() {
    mutex.unlock();
    os::change_mask(SIG_SETMASK, before_);
  }

 private:
  os::SignalSet before_;
};

template <size_t level>
void enter(int signal, siginfo_t* info, void* context) {
  // A trap may come in the middle of a fault.
  if (signal != SIGSYS || !trapping::is_trap(*info)) {
    entered_level = level;
    entered_by_linux = context == __builtin_dwarf_cfa();
  }
  if (const Handler ours = front_of(signal).runtime_handler)
    ours(signal, info, context);
  else
    deliver(info, context);
}

constexpr std::array<Handler, levels> entries = {enter<0>, enter<1>, enter<2>, enter<3>,
                                                 enter<4>, enter<5>, enter<6>, enter<7>};

template <class To, class From>
To handler_cast(From handler) {
  return reinterpret_cast<To>(reinterpret_cast<void*>(handler));
}

// `levels` if the action is not gpuvm's.
size_t level_of(const Action& action) {
  return std::ranges::find(entries, handler_cast<Handler>(action.handler)) - entries.begin();
}

// Through libc, whose return path debuggers and unwinders know.
void install(int signal, Handler handler, int flags, os::SignalSet mask) {
  const struct sigaction action =
      to_sigaction({handler_cast<void (*)(int)>(handler),
                    static_cast<unsigned>(flags | SA_SIGINFO | SA_RESTART), nullptr, mask});
  libc_sigaction.load()(signal, &action, nullptr);
}

// Without stacks of gpuvm's own, the frame may as well land where the program's handler wants it.
void install_entry(int signal, bool on_alternate = true) {
  Front& front = front_of(signal);
  const Action& action = front.action();
  if (!own_stack::wanted && action.is_function() && !(action.flags & SA_ONSTACK)) on_alternate = false;
  const int flags = on_alternate ? SA_ONSTACK : 0;
  if (signal == SIGSYS) return install(signal, entries[front.level], flags | SA_NODEFER, 0);
  install(signal, entries[front.level], flags,
          handler_blocks & ~(is_in_front(SIGSYS) ? os::signal_bit(SIGSYS) : 0));
}

void resend(int signal, siginfo_t* info, bool to_process) {
  info->si_signo = signal;
  if (to_process)
    os::signal_this_process(*info);
  else
    os::signal_this_thread(*info);
}

// The signal arrives when the handler returns, so a core dump shows the original registers and address.
void die(siginfo_t* info) {
  const Action fatal;
  os::change_action(info->si_signo, &fatal);
  os::change_true_mask(SIG_BLOCK, os::signal_bit(info->si_signo));
  resend(info->si_signo, info, false);
}

// Leaves the signal pending, as the stand-in, until the program unblocks it.
[[gnu::noinline]] void leave_pending(segv_mask::StandIn& stand_in, siginfo_t* info) {
  const auto when_unblocked = [](int number, siginfo_t* due, void*) {
    resend(number == os::sys_stand_in ? SIGSYS : SIGSEGV, due, false);
  };
  stand_in.has_postponed = true;
  install(stand_in.number, when_unblocked, SA_NODEFER, 0);
  resend(stand_in.number, info, info->si_code != SI_TKILL);
}

// The thread that last used up a one-shot handler, and when.
constinit std::atomic<pid_t> shooter = 0;
constinit std::atomic<uint64_t> shot_ns = 0;

// LLVM's one-shot handler puts back the one before it, such as a JVM's. A second thread's fault in between
// would be fatal, and passing through gpuvm's handler makes that time longer. So the thread tries again.
bool may_get_a_handler_soon() {
  constexpr uint64_t patience_ns = 200'000'000;
  return shooter && shooter != os::thread_id() && os::now_ns() - shot_ns < patience_ns;
}

Action take_action(int signal, size_t level) {
  const ActionsLocked locked;
  Action& displaced = front_of(signal).displaced[level];
  const Action action = displaced;
  if (action.is_function() && (action.flags & SA_RESETHAND)) {
    displaced.handler = SIG_DFL;
    shot_ns = os::now_ns();
    shooter = os::thread_id();
  }
  return action;
}

// Signals stay blocked until the frame is in its place.
constinit thread_local os::SignalSet handlers_mask = 0;

void call_handler(int signal, siginfo_t* info, ucontext_t* context, Handler handler) {
  os::change_mask(SIG_SETMASK, handlers_mask);
  run_handler(signal, info, context, handler);
}

}  // namespace

Action to_action(const struct sigaction& action) {
  return {action.sa_handler, static_cast<unsigned>(action.sa_flags) | has_restorer, action.sa_restorer,
          action.sa_mask.__val[0]};
}

struct sigaction to_sigaction(const Action& action) {
  struct sigaction result {};
  result.sa_handler = action.handler;
  result.sa_flags = static_cast<int>(action.flags);
  result.sa_restorer = action.restorer;
  bits_of(result.sa_mask) = action.mask;
  return result;
}

void prepare() {
  if (!libc_sigaction)
    libc_sigaction = handler_cast<decltype(libc_sigaction.load())>(os::libc_symbol("__sigaction"));
}

void stand_in_front(Handler ours) {
  prepare();
  front_of(SIGSEGV).runtime_handler = ours;
  own_stack::start();
  stay_in_front();
  if (!own_stack::wanted) return;
  segv_mask::repair();
  const ActionsLocked locked;
  install_entry(SIGSEGV);
}

void stand_in_front_of_sigsys(Handler ours) {
  front_of(SIGSYS).runtime_handler = ours;
  stay_in_front(SIGSYS);
  const ActionsLocked locked;
  install_entry(SIGSEGV);
}

// A runtime that preempts its threads on their alternate stacks, as Go's does, leaves no room on the others.
// Elsewhere an alternate stack may have been freed.
pid_t call_early_threads() {
  const auto use_alternate = [](bool wanted) {
    const ActionsLocked locked;
    install_entry(SIGSEGV, wanted);
  };
  const bool on_alternate = os::change_action(SIGURG).flags & SA_ONSTACK;
  use_alternate(on_alternate);
  const pid_t missing = early_threads::call(on_alternate);
  use_alternate(true);
  return missing;
}

bool is_in_front(int signal) { return segv_mask::may_have_stand_in(signal) && front_of(signal).process != 0; }

void stay_in_front(int signal) {
  const ActionsLocked locked;
  Front& front = front_of(signal);
  const Action current = os::change_action(signal);
  if (level_of(current) < levels) {
    front.level = level_of(current);
    return;
  }
  if (is_in_front(signal)) front.level = std::min(front.level + 1, levels - 1);
  front.action() = current;
  install_entry(signal);
  front.process = os::sys(SYS_getpid);
}

Action exchange(int signal, const Action* wanted) {
  const ActionsLocked locked;
  Front& front = front_of(signal);
  const Action current = os::change_action(signal);
  const size_t level = level_of(current);
  const Action before = level < levels ? front.displaced[level] : current;
  if (!wanted) return before;
  Action action = *wanted;
  action.mask &= ~(os::signal_bit(SIGKILL) | os::signal_bit(SIGSTOP));
  if (current.restorer) action.restorer = current.restorer;
  if (front.process != os::sys(SYS_getpid)) {
    os::change_action(signal, &action);
    return before;
  }
  if (level_of(action) < levels)
    front.level = level_of(action);
  else
    front.action() = action;
  install_entry(signal);
  return before;
}

void withdraw(int signal) {
  if (!is_in_front(signal)) return;
  const ActionsLocked locked;
  Front& front = front_of(signal);
  if (level_of(os::change_action(signal)) < levels) os::change_action(signal, &front.action());
  if (front.process == os::sys(SYS_getpid)) front.process = 0;
}

void after_fork_in_child() {
  mutex.reset();
  own_stack::after_fork_in_child();
  for (Front& front : fronts)
    if (front.process) front.process = os::sys(SYS_getpid);
}

void deliver(siginfo_t* info, void* context) {
  const int signal = info->si_signo;
  os::SignalSet& interrupted = bits_of(static_cast<ucontext_t*>(context)->uc_sigmask);
  const bool was_sent = info->si_code <= 0;
  segv_mask::StandIn& stand_in = segv_mask::stand_in_for(signal);
  if (stand_in.in_use() && (interrupted & stand_in.bit()))
    return was_sent ? leave_pending(stand_in, info) : die(info);
  if (was_sent && forwarding::is_under_way() &&
      postpone::put_off(*info, {}, *static_cast<ucontext_t*>(context)))
    return;
  const Action action = take_action(signal, entered_level);
  if (action.handler == SIG_IGN && was_sent) return;
  if (!action.is_function())
    return signal == SIGSEGV && !was_sent && may_get_a_handler_soon() ? os::pause_after(0) : die(info);

  const os::SignalSet own_bit = action.flags & SA_NODEFER ? 0 : stand_in.real_bit();
  handlers_mask = segv_mask::deliverable(interrupted | action.mask | own_bit) & ~segv_mask::segv_bit;
  const own_stack::Frame frame{signal, info, static_cast<ucontext_t*>(context),
                               handler_cast<Handler>(handler_behind(handler_cast<void*>(action.handler)))};
  if (entered_by_linux && guards_are_live)
    own_stack::move_frame(frame, action.flags & SA_ONSTACK, call_handler);
  call_handler(signal, info, frame.context, frame.handler);
  // The handler may have put back one from before gpuvm's, as LLVM's does, with pages still protected.
  if (!guards_are_live) stay_in_front();
}

}  // namespace gpuvm::program_segv
