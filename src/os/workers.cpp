#include "os/workers.h"

#include "os/arena.h"
#include "os/thread.h"
#include "os/world.h"

namespace gpuvm {
namespace {

constexpr unsigned max_workers = 256;

struct Worker : os::Thread {
  os::Semaphore called;
  Job* job = nullptr;
  Worker* next_idle = nullptr;
  pid_t id = 0;
  bool on_callers_processor = false;
};

constinit os::Mutex mutex(os::Rank::scheduler);
constinit std::atomic<Worker*> idle_workers = nullptr;  // the warmest first
constinit Job* first_waiting = nullptr;
constinit Job* last_waiting = nullptr;
constinit std::atomic<unsigned> worker_count = 0;
constinit std::atomic<unsigned> starting_idle = 0;
constinit uint64_t spin = 0;
constinit os::Processors allowed;

bool add_worker(Job* first_job);

Job& next_job(Worker& self, bool just_started) {
  const bool in_the_way = std::exchange(self.on_callers_processor, false);
  {
    const os::Locked locked(mutex);
    if (just_started) --starting_idle;
    if (first_waiting) return *std::exchange(first_waiting, first_waiting->next);
    self.next_idle = idle_workers.exchange(&self);
  }
  self.called.wait(in_the_way ? 0 : spin);
  if (self.on_callers_processor) allowed.confine();  // which does not move it
  return *self.job;
}

void work(os::Thread& thread) {
  auto& self = static_cast<Worker&>(thread);
  const os::SignalsBlocked permanently;
  os::never_stop_me();
  self.id = os::thread_id();
  for (Job* job = self.job ? self.job : &next_job(self, true);; job = &next_job(self, false)) {
    if (!idle_workers && !starting_idle) add_worker(nullptr);
    job->run(*job);
  }
}

bool add_worker(Job* first_job) {
  if (worker_count >= max_workers) return false;
  auto* worker = os::create<Worker>();
  worker->name = "gpuvm worker";
  worker->body = work;
  worker->job = first_job;
  if (!first_job) ++starting_idle;
  if (os::start(*worker)) return ++worker_count;
  if (!first_job) --starting_idle;
  os::destroy(worker);
  return false;
}

// False if no worker is idle and the job may not wait for one.
bool hand_over(Job& job, bool may_wait) {
  Worker* worker = nullptr;
  {
    const os::Locked locked(mutex);
    worker = idle_workers;
    if (!worker) {
      if (may_wait) {
        job.next = nullptr;
        (first_waiting ? last_waiting->next : first_waiting) = &job;
        last_waiting = &job;
      }
      return may_wait;
    }
    idle_workers = worker->next_idle;
  }
  worker->job = &job;
  worker->on_callers_processor =
      may_wait && spin && worker->called.has_sleeper() && os::Processors::current().confine(worker->id);
  worker->called.post();
  return true;
}

struct SharedJob : Job {
  void (*work)(void*) = nullptr;
  void* argument = nullptr;
  std::atomic<unsigned> working = 1;
  os::Semaphore all_returned;
};

}  // namespace

bool start_workers() {
  // With few processors, a spinning thread would take the one that it waits for.
  allowed = os::Processors::allowed();
  spin = allowed.count() >= 4 ? 300'000 : 0;
  if (!add_worker(nullptr)) return false;
  add_worker(nullptr);
  return true;
}

void submit(Job& job, os::Semaphore& answered) {
  hand_over(job, true);
  answered.wait(spin);
}

void dispatch(Job& job) {
  if (!hand_over(job, false)) hand_over(job, true);  // the first leaves the caller its processor
}

void leave_callers_processor() {
  if (spin && allowed.without(os::Processors::current()).confine()) allowed.confine();
}

void share_work(unsigned threads, void (*work)(void*), void* argument) {
  SharedJob shared;
  shared.work = work;
  shared.argument = argument;
  shared.run = [](Job& job) {
    auto& self = static_cast<SharedJob&>(job);
    self.work(self.argument);
    if (--self.working == 0) self.all_returned.post();
  };
  for (unsigned helper = 1; helper < threads; ++helper) {
    ++shared.working;
    if (!hand_over(shared, false) && !add_worker(&shared)) --shared.working;
  }
  shared.run(shared);
  shared.all_returned.wait(spin);
}

}  // namespace gpuvm
