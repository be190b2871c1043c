// The signals that one thread has put off, in order of arrival. All calls are made with every signal blocked.
//
// Most are simply sent again. But the records of a real-time signal are promised in order, and Linux would
// queue them behind newer ones. They stay here, one copy at a time is sent as a prompt, and whichever signal of
// that number arrives is exchanged for the oldest record.
#pragma once

#include <span>

#include "os/signals.h"

namespace gpuvm {

class KeptSignals {
 public:
  // False if there is no memory. Other than real-time signals merge, as pending ones do.
  [[nodiscard]] bool add(siginfo_t record, const os::Action& action);

  void send();

  bool has_queue_of(int signal) const { return queued_ & os::signal_bit(signal); }
  void exchange_for_oldest(siginfo_t& record);

 private:
  std::span<siginfo_t> all() const { return {records_, count_}; }
  bool append(const siginfo_t& record);
  void prompt(const siginfo_t& record);
  void shrink_to(size_t count);

  siginfo_t* records_ = nullptr;  // mapped, as the interrupted code may hold the arena's lock
  size_t count_ = 0, capacity_ = 0;
  os::SignalSet queued_ = 0, prompted_ = 0;
};

}  // namespace gpuvm
