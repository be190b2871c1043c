#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>

namespace gpuvm::os {

pid_t thread_id();

// The processors that a thread may run on. Async-signal-safe.
class Processors {
 public:
  static Processors allowed();     // to this thread
  static Processors of_process();  // also those that its first thread had, before it could bind itself
  static Processors current();     // only the one that it runs on

  Processors without(const Processors& other) const;
  unsigned count() const;
  bool confine(pid_t thread = 0) const;

 private:
  std::array<uint64_t, 16> bits_{};
};

// Monotonic; async-signal-safe.
uint64_t now_ns();

// The processor time that a thread of this process has had, and the clock that counts it.
uint64_t running_time_ns(pid_t thread);
clockid_t clock_of(pid_t thread);

// Sleeps between attempts at something: 0.1 ms after the first, and twice as long after each further one.
void pause_after(unsigned attempt);

struct Thread {
  const char* name;  // at most 15 characters
  void (*body)(Thread&);
};

// Whether the main thread has ended and only gpuvm's are left, which Linux does not take for the end.
bool only_own_threads_live();

// Starts a detached thread that takes none of the program's signals. The record must outlive it.
[[nodiscard]] bool start(Thread& thread);

}  // namespace gpuvm::os
