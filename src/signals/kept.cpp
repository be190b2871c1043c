#include "signals/kept.h"

#include <utility>

#include "os/pages.h"

namespace gpuvm {
namespace {

using os::signal_bit;

// In si_errno, which Linux passes on but does not use.
constexpr int in_queue = 0x6770'766d;

auto has_number(int signal) {
  return [signal](const siginfo_t& record) { return record.si_signo == signal; };
}

}  // namespace

bool KeptSignals::add(siginfo_t record, const os::Action& action) {
  const os::SignalSet bit = signal_bit(record.si_signo);
  if (record.si_errno == in_queue) {
    prompted_ &= ~bit;
    return true;
  }
  if (!(bit & os::real_time_signals))
    return std::ranges::any_of(all(), has_number(record.si_signo)) || append(record);
  const bool shows_order = (action.flags & (SA_SIGINFO | SA_NODEFER)) == SA_SIGINFO;
  if (shows_order) record.si_errno = in_queue;
  if (!append(record)) return false;
  if (shows_order) queued_ |= bit;
  return true;
}

void KeptSignals::send() {
  size_t left = 0;
  for (const siginfo_t& record : all()) {
    if (record.si_errno == in_queue)
      prompt(records_[left++] = record);
    else
      os::signal_this_thread(record);
  }
  shrink_to(left);
}

void KeptSignals::exchange_for_oldest(siginfo_t& record) {
  const int signal = record.si_signo;
  const auto oldest = std::ranges::find_if(all(), has_number(signal));
  if (!has_queue_of(signal) || oldest == all().end()) return;
  const siginfo_t arrived = std::exchange(record, *oldest);
  record.si_errno = 0;
  std::rotate(oldest, oldest + 1, all().end());
  if (arrived.si_errno == in_queue) {
    prompted_ &= ~signal_bit(signal);
    shrink_to(count_ - 1);
  } else {
    all().back() = arrived;
    all().back().si_errno = in_queue;
  }
  if (const auto next = std::ranges::find_if(all(), has_number(signal)); next != all().end())
    prompt(*next);
  else
    queued_ &= ~signal_bit(signal);
}

bool KeptSignals::append(const siginfo_t& record) {
  if (count_ == capacity_) {
    const size_t count = count_, capacity = std::max(2 * capacity_, os::page_size() / sizeof record);
    auto* larger = static_cast<siginfo_t*>(os::map(capacity * sizeof record));
    if (!larger) return false;
    std::ranges::copy(all(), larger);
    shrink_to(0);
    records_ = larger, count_ = count, capacity_ = capacity;
  }
  records_[count_++] = record;
  return true;
}

void KeptSignals::prompt(const siginfo_t& record) {
  const os::SignalSet bit = signal_bit(record.si_signo);
  if (!(prompted_ & bit) && os::signal_this_thread(record) == 0) prompted_ |= bit;
}

void KeptSignals::shrink_to(size_t count) {
  count_ = count;
  if (count == 0 && records_)
    os::unmap(Range::of(std::exchange(records_, nullptr), std::exchange(capacity_, 0) * sizeof(siginfo_t)));
}

}  // namespace gpuvm
