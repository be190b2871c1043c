// Calls that wait, or exchange small structures with Linux.
#include <mqueue.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "guard/buffers.h"
#include "memory/host_room.h"
#include "memory/page_set.h"

namespace gpuvm::guard {
namespace {

// The common clocks are read in user space, where a protected page faults like any other.
Word read_clock(Call& call) {
  const int clock = as_int(call.a);
  if (call.number == no_number && (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC)) return call.forward();
  Buffers held(call);
  held.out<timespec>(call.b);
  return held.forward();
}

// Under a limit on data it would be too late for shadows to yield; see host_budget.
void set_limit(Buffers& call, Word resource, Word limit) {
  call.in<rlimit>(limit);
  if (as_int(resource) != RLIMIT_DATA || yieldable_bytes() == 0) return;
  if (const auto* wanted = call.peek<const rlimit>(limit); wanted && wanted->rlim_cur != RLIM_INFINITY)
    yield_host_memory();
}

}  // namespace

BOTH(poll, out<pollfd>(a, static_cast<unsigned>(b)));
LIKE(__poll, poll);
LIKE(__poll_chk, poll);
BOTH(ppoll, out<pollfd>(a, static_cast<unsigned>(b)), out<timespec>(c), signal_set(d));
LIKE(__ppoll_chk, ppoll);
BOTH(select, descriptor_sets(a, b, c, d), out<timeval>(e));
LIKE(__select, select);
FUNCTION(pselect, descriptor_sets(a, b, c, d), signal_set(f));
NUMBER(pselect6, descriptor_sets(a, b, c, d), out<timespec>(e), signal_set_and_size(f));
BOTH(epoll_ctl, in<epoll_event>(d));
BOTH(epoll_wait, out<epoll_event>(b, as_count(c)));
BOTH(epoll_pwait, out<epoll_event>(b, as_count(c)), signal_set(e));
BOTH(epoll_pwait2, out<epoll_event>(b, as_count(c)), in<timespec>(d), signal_set(e));
BOTH(nanosleep, in<timespec>(a), out<timespec>(b));
LIKE(__nanosleep, nanosleep);
LIKE(thrd_sleep, nanosleep);
BOTH(clock_nanosleep, in<timespec>(c), out<timespec>(d));

FUNCTION(wait, out<int>(a));
LIKE(__wait, wait);
FUNCTION(waitpid, out<int>(b));
LIKE(__waitpid, waitpid);
FUNCTION(wait3, out<int>(a), out<rusage>(c));
BOTH(wait4, out<int>(b), out<rusage>(d));
BOTH(waitid, out<siginfo_t>(c));
BOTH(pidfd_send_signal, in<siginfo_t>(c));

GUARD_BOTH(clock_gettime, read_clock);
BOTH(clock_getres, out<timespec>(b));
BOTH(clock_settime, in<timespec>(b));
BOTH(clock_adjtime, out<timex>(b));
BOTH(adjtimex, out<timex>(a));
LIKE(__adjtimex, adjtimex);
LIKE(ntp_adjtime, adjtimex);
BOTH(getitimer, out<itimerval>(b));
BOTH(setitimer, in<itimerval>(b), out<itimerval>(c));
BOTH(timer_gettime, out<itimerspec>(b));
BOTH(timer_settime, in<itimerspec>(c), out<itimerspec>(d));
BOTH(timerfd_gettime, out<itimerspec>(b));
BOTH(timerfd_settime, in<itimerspec>(c), out<itimerspec>(d));
BOTH(times, out<tms>(a));
NUMBER(time, out<time_t>(a));
NUMBER(gettimeofday, out<timeval>(a));

BOTH(uname, out<utsname>(a));
BOTH(sysinfo, out<struct sysinfo>(a));
BOTH(sethostname, in(a, b));
BOTH(setdomainname, in(a, b));
BOTH(getrusage, out<rusage>(b));
BOTH(getrlimit, out<rlimit>(b));
LIKE(getrlimit64, getrlimit);
BOTH(setrlimit, set_limit(*this, a, b));
LIKE(setrlimit64, setrlimit);
BOTH(prlimit64, set_limit(*this, b, c), out<rlimit>(d));
LIKE(prlimit, prlimit64);
BOTH(getgroups, out<gid_t>(b, as_count(a)));
LIKE(__getgroups_chk, getgroups);
BOTH(setgroups, in<gid_t>(b, as_count(a)));
BOTH(getresuid, out<uid_t>(a), out<uid_t>(b), out<uid_t>(c));
BOTH(getresgid, out<gid_t>(a), out<gid_t>(b), out<gid_t>(c));
BOTH(capget, unsized(a), unsized(b));
BOTH(capset, unsized(a), unsized(b));
BOTH(arch_prctl, unsized(b));
LIKE(__arch_prctl, arch_prctl);
BOTH(modify_ldt, out(b, c));
FUNCTION(klogctl, out<char>(b, as_count(c)));
BOTH(init_module, in(a, b), text(c));
BOTH(delete_module, text(a));
BOTH(mincore, out(c, b / page_bytes + (b % page_bytes != 0)));
NUMBER(move_pages, in<Word>(c, b), in<int>(d, b), out<int>(e, b));
NUMBER(get_mempolicy, out<int>(a), out<uint64_t>(b, (c + 63) / 64));

BOTH(sched_getaffinity, out(c, static_cast<unsigned>(b)));
LIKE(pthread_getaffinity_np, sched_getaffinity);
BOTH(sched_setaffinity, in(c, static_cast<unsigned>(b)));
LIKE(pthread_setaffinity_np, sched_setaffinity);
BOTH(sched_getparam, out<sched_param>(b));
LIKE(__sched_getparam, sched_getparam);
BOTH(sched_setparam, in<sched_param>(b));
BOTH(sched_setscheduler, in<sched_param>(c));
LIKE(__sched_setscheduler, sched_setscheduler);
LIKE(pthread_setschedparam, sched_setscheduler);
BOTH(sched_getattr, out(b, static_cast<unsigned>(c)));
BOTH(sched_setattr, unsized(b));
BOTH(sched_rr_get_interval, out<timespec>(b));
FUNCTION(pthread_getname_np, out(b, c));

BOTH(semop, in<sembuf>(b, c));
BOTH(semtimedop, in<sembuf>(b, c), in<timespec>(d));
BOTH(semctl, unsized(d));
BOTH(shmctl, unsized(c));
BOTH(msgctl, unsized(c));
BOTH(mq_open, text(a), in<mq_attr>(b& O_CREAT ? d : 0));
FUNCTION(__mq_open_2, text(a));
BOTH(mq_unlink, text(a));
FUNCTION(mq_getattr, out<mq_attr>(b));
FUNCTION(mq_setattr, in<mq_attr>(b), out<mq_attr>(c));

}  // namespace gpuvm::guard
