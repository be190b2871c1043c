#include "os/workers.h"

#include "os/arena.h"
#include "os/thread.h"
#include "os/world.h"

namespace gpuvm {
namespace {

constexpr unsigned max_workers = 256, least_idle_workers = 2;

struct Worker : os::Thread {
  os::Semaphore called;
  Job* job = nullptr;
  Worker* next_idle = nullptr;
  pid_t id = 0;
  bool on_callers_processor = false;
};

constinit os::Mutex mutex(os::Rank::scheduler);
constinit std::atomic<Worker*> idle_workers = nullptr;  // the warmest first
constinit unsigned idle_count = 0, fewest_idle = 0;
constinit Job* first_waiting = nullptr;
constinit Job* last_waiting = nullptr;
constinit std::atomic<unsigned> worker_count = 0;
constinit std::atomic<unsigned> starting_idle = 0;
constinit uint64_t spin = 0;
constinit os::Processors allowed;
constinit thread_local AwaitedJob* awaited = nullptr;

bool add_worker(Job* first_job);

// Null if the worker is to end.
Job* next_job(Worker& self, bool just_started) {
  const bool in_the_way = std::exchange(self.on_callers_processor, false);
  {
    const os::Locked locked(mutex);
    if (just_started) --starting_idle;
    if (first_waiting) return std::exchange(first_waiting, first_waiting->next);
    self.next_idle = idle_workers.exchange(&self);
    ++idle_count;
  }
  self.called.wait(in_the_way ? 0 : spin);
  if (self.on_callers_processor) allowed.confine();  // which does not move it
  return self.job;
}

// Needs the lock.
Worker* take_idle_worker() {
  Worker* const worker = idle_workers;
  if (!worker) return nullptr;
  idle_workers = worker->next_idle;
  fewest_idle = std::min(fewest_idle, --idle_count);
  return worker;
}

void work(os::Thread& thread) {
  auto& self = static_cast<Worker&>(thread);
  const os::HandlersPostponed permanently;
  os::never_stop_me();
  self.id = os::thread_id();
  allowed.confine();  // whoever started it may be bound to one
  for (Job* job = self.job ? self.job : next_job(self, true); job; job = next_job(self, false)) {
    if (!idle_workers && !starting_idle) add_worker(nullptr);
    job->run(*job);
  }
  os::end_exemption();
  --worker_count;
  os::destroy(&self);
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
    worker = take_idle_worker();
    if (!worker) {
      if (may_wait) {
        job.next = nullptr;
        (first_waiting ? last_waiting->next : first_waiting) = &job;
        last_waiting = &job;
      }
      return may_wait;
    }
  }
  worker->job = &job;
  worker->on_callers_processor =
      may_wait && spin && worker->called.has_sleeper() && os::Processors::current().confine(worker->id);
  worker->called.post();
  return true;
}

void let_go(AwaitedJob& job) {
  if (--job.owners == 0) job.destroy();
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
  allowed = os::Processors::of_process();
  spin = allowed.count() >= 4 ? 300'000 : 0;
  if (!add_worker(nullptr)) return false;
  add_worker(nullptr);
  return true;
}

void retire_idle_workers() {
  const os::Locked locked(mutex);
  for (unsigned unneeded = fewest_idle; unneeded > least_idle_workers; --unneeded) {
    Worker* const worker = take_idle_worker();
    worker->job = nullptr;
    worker->called.post();
  }
  fewest_idle = idle_count;
}

unsigned worker_processors() { return std::max(allowed.count(), 1U); }

void submit(Job& job, os::Semaphore& answered) {
  hand_over(job, true);
  answered.wait(spin);
}

void dispatch(Job& job) {
  if (!hand_over(job, false)) hand_over(job, true);  // the first leaves the caller its processor
}

void await_job(AwaitedJob& job, Patience patience) {
  constexpr uint64_t patience_ns = 1'000'000'000;
  constexpr timespec slice{0, patience_ns / 10};
  job.run = [](Job& own) {
    awaited = &static_cast<AwaitedJob&>(own);
    awaited->work();
    dismiss_caller();
    let_go(*std::exchange(awaited, nullptr));
  };
  dispatch(job);
  uint64_t deadline = os::now_ns() + patience_ns;
  for (uint32_t seen = 0; !(seen & AwaitedJob::dismissed);) {
    os::sleep_while(job.news, seen, &slice);
    if (const uint32_t before = std::exchange(seen, job.news); before != seen)
      deadline = os::now_ns() + patience_ns;
    if (patience != Patience::endless && os::now_ns() > deadline) break;
  }
  let_go(job);
}

void note_progress() {
  if (awaited) awaited->news += 2;
}

void dismiss_caller() {
  if (!awaited) return;
  awaited->news |= AwaitedJob::dismissed;
  os::wake(awaited->news);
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
