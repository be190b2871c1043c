// Words that threads sleep on, and that Linux reads or writes by itself.
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>

#include <span>

#include "guard/buffers.h"

namespace gpuvm::guard {
namespace {

constexpr long futex_waitv_number = 449;

void futex_buffers(Buffers& call) {
  switch (as_int(call.b) & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
      // Linux takes no shared futex on a private page that is read-only.
      call.buffer(call.a, sizeof(uint32_t), call.b & FUTEX_PRIVATE_FLAG ? Buffers::sent : Buffers::received);
      return call.in<timespec>(call.d);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
    case FUTEX_UNLOCK_PI:
    case FUTEX_TRYLOCK_PI: break;
    case FUTEX_WAIT_REQUEUE_PI: call.in<timespec>(call.d); [[fallthrough]];
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
    case FUTEX_CMP_REQUEUE_PI:
    case FUTEX_WAKE_OP: call.out<uint32_t>(call.e); break;
    default: call.in<timespec>(call.d);
  }
  call.out<uint32_t>(call.a);
}

void futex_list(Buffers& call) {
  struct Waiter {
    uint64_t value, address, flags;
  };
  constexpr size_t most_waiters = 128;
  const size_t count = std::min(as_count(call.b), most_waiters);
  if (const auto* first = call.peek_to_hold<const Waiter>(call.a, count))
    for (const Waiter& waiter : std::span(first, count)) call.out<uint32_t>(waiter.address);
  call.in<timespec>(call.d);
}

// Linux marks a robust mutex when its owner dies, hands over one that inherits priority, and wants the page of
// a shared one writable. libc aborts on the EFAULT.
void mutex_buffers(Word mutex, const pthread_mutexattr_t* attributes) {
  int robust = 0, protocol = 0, shared = 0;
  if (!attributes) return;
  pthread_mutexattr_getrobust(attributes, &robust);
  pthread_mutexattr_getprotocol(attributes, &protocol);
  pthread_mutexattr_getpshared(attributes, &shared);
  if (robust || protocol == PTHREAD_PRIO_INHERIT || shared) Buffers::keep(mutex, sizeof(pthread_mutex_t));
}

template <class Lock, class Attributes>
void keep_if_shared(Word lock, Word attributes, int (*get_shared)(const Attributes*, int*)) {
  if (int shared = 0; attributes && get_shared(as_pointer<Attributes>(attributes), &shared) == 0 && shared)
    Buffers::keep(lock, sizeof(Lock));
}

}  // namespace

NUMBER(futex, futex_buffers(*this));
GPUVM_RULES(futex_waitv, futex_list(*this))
GPUVM_SYMBOL(number_futex_waitv, nullptr, futex_waitv_number, with_buffers_held<Rules_futex_waitv>);
NUMBER(set_tid_address, keep(a, sizeof(pid_t)));
NUMBER(set_robust_list, keep(a, sizeof(robust_list_head)));
NUMBER(rseq, keep(a, as_count(b)));

FUNCTION(pthread_mutex_init, mutex_buffers(a, as_pointer<pthread_mutexattr_t>(b)));
FUNCTION(pthread_cond_init, keep_if_shared<pthread_cond_t>(a, b, pthread_condattr_getpshared));
FUNCTION(pthread_rwlock_init, keep_if_shared<pthread_rwlock_t>(a, b, pthread_rwlockattr_getpshared));
FUNCTION(pthread_barrier_init, keep_if_shared<pthread_barrier_t>(a, b, pthread_barrierattr_getpshared));
FUNCTION(sem_init, if (as_int(b)) keep(a, sizeof(sem_t)));

// A signal makes Linux read the word again.
FUNCTION(sem_wait, in<sem_t>(a));
FUNCTION(sem_timedwait, in<sem_t>(a), in<timespec>(b));
FUNCTION(sem_clockwait, in<sem_t>(a), in<timespec>(c));
FUNCTION(pthread_cond_wait, in<pthread_cond_t>(a), in<pthread_mutex_t>(b));
FUNCTION(pthread_cond_timedwait, in<pthread_cond_t>(a), in<pthread_mutex_t>(b), in<timespec>(c));
FUNCTION(pthread_cond_clockwait, in<pthread_cond_t>(a), in<pthread_mutex_t>(b), in<timespec>(d));
LIKE(cnd_wait, pthread_cond_wait);
LIKE(cnd_timedwait, pthread_cond_timedwait);
FUNCTION(pthread_barrier_wait, in<pthread_barrier_t>(a));

}  // namespace gpuvm::guard
