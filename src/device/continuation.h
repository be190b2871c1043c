// Work for a worker to do once some fences are over, for orders that no driver can keep by itself. No thread
// waits on any one continuation's behalf, so however many are held up, none holds up another or a fault.
#pragma once

#include "device/device.h"
#include "os/semaphore.h"
#include "os/workers.h"

namespace gpuvm {

// As a fence, it is the end of its own work, and has no native event.
class Continuation : public Fence, private Job {
 public:
  bool is_done() override { return state_ == done; }
  bool has_failed() override { return state_ == failed; }
  bool wait() override;
  void* native() override { return nullptr; }

  FenceRef start(Fences after);

 protected:
  ~Continuation() = default;
  virtual bool perform(bool fences_succeeded) = 0;

 private:
  enum : uint32_t { waiting, done, failed };

  static void watch(Job&);
  bool is_ready();
  void finish();

  Fences after_;
  bool fences_succeeded_ = true;
  FenceRef self_;  // until it has run
  os::Futex state_ = waiting;
};

// `work` is told whether all the fences succeeded, and returns whether it did.
template <class Work>
FenceRef run_after(Fences fences, Work work) {
  class Task final : public Continuation {
   public:
    explicit Task(Work its_work) : work_(std::move(its_work)) {}

   private:
    bool perform(bool fences_succeeded) override { return work_(fences_succeeded); }
    void destroy() override { os::destroy(this); }
    Work work_;
  };
  return os::create<Task>(std::move(work))->start(std::move(fences));
}

inline Fences only(FenceRef fence) {
  Fences fences;
  fences.push_back(std::move(fence));
  return fences;
}

}  // namespace gpuvm
