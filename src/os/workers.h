// The threads that talk to the driver on behalf of faulting threads, and help with large copies. There are more
// of them whenever all are busy, so that one array's long wait never holds up another's fault.
#pragma once

#include "os/arena.h"
#include "os/range.h"
#include "os/semaphore.h"

namespace gpuvm {

struct Job {
  void (*run)(Job&) = nullptr;
  Job* next = nullptr;
};

[[nodiscard]] bool start_workers();

// Ends those that were not needed since the last call, but for the two that faults rely on.
void retire_idle_workers();

// How many processors they may use.
unsigned worker_processors();

// Has a worker run the job, and waits until that posts `answered`. The worker does not look at the job again
// after calling it. Async-signal-safe.
//
// Waking an idle processor takes longer than fetching a block, so the worker starts on the caller's.
void submit(Job& job, os::Semaphore& answered);

// Has a worker run the job, and returns at once.
void dispatch(Job& job);

// For work that may get stuck behind a kernel, or behind a lock that its caller holds in the driver.
enum class Patience : uint8_t { endless, while_it_progresses };

struct AwaitedJob : Job {
  virtual void work() = 0;
  virtual void destroy() = 0;

  static constexpr uint32_t dismissed = 1;
  os::Futex news = 0;  // twice the steps that it has made, plus `dismissed`
  std::atomic<int> owners = 2;

 protected:
  ~AwaitedJob() = default;
};
void await_job(AwaitedJob& job, Patience patience);

// Has a worker call `work`, which owns all that it uses, since it goes on if the caller stops waiting.
// Async-signal-safe.
template <class Work>
void run_on_worker(Patience patience, Work work) {
  struct Task final : AwaitedJob {
    explicit Task(Work its_work) : call(std::move(its_work)) {}
    void work() override { call(); }
    void destroy() override { os::destroy(this); }
    Work call;
  };
  await_job(*os::create<Task>(std::move(work)), patience);
}

// For such work, and harmless elsewhere: the caller waits another second, or no longer.
void note_progress();
void dismiss_caller();

// For a job that has answered and goes on working.
void leave_callers_processor();

// Calls `work` on this thread and on up to `threads - 1` workers at once, and returns when all have returned.
void share_work(unsigned threads, void (*work)(void*), void* argument);

template <class Work>
void share_work(unsigned threads, Work work) {
  share_work(
      threads, [](void* opaque) { (*static_cast<Work*>(opaque))(); }, &work);
}

// Calls `work` likewise for each piece of the range. Pieces end at multiples of their size, a power of two.
template <class Work>
void share_pieces(Range all, size_t piece, size_t most_threads, Work work) {
  std::atomic<Address> next = align_down(all.begin, piece);
  if (all.empty()) return;
  share_work(std::min<size_t>({all.size() / piece, most_threads, worker_processors()}), [&] {
    for (Address begin = 0; (begin = next.fetch_add(piece)) < all.end;)
      work(Range{begin, begin + piece}.clip(all));
  });
}

}  // namespace gpuvm
