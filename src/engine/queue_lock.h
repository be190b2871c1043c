// A transfer is one step of an in-order queue. If several commands on the program's buffer stand in for it, no
// other thread's may come between them.
#pragma once

#include "os/semaphore.h"

namespace gpuvm::engine {

struct QueueTraffic;

// Lives around each enqueue. It is made with no lock held, since it waits while another thread holds the
// QueueLock.
class Enqueuing {
 public:
  explicit Enqueuing(const void* queue);
  Enqueuing(const Enqueuing&) = delete;
  ~Enqueuing();

 private:
  friend class QueueLock;
  QueueTraffic& traffic_;
};

// Keeps other threads' commands out. It never waits, and is refused while threads meet in the queue. Its
// holder must not be cancelled, or stopped by a handler.
class QueueLock {
 public:
  explicit QueueLock(const Enqueuing& own);
  QueueLock(const QueueLock&) = delete;
  ~QueueLock() { end(); }

  explicit operator bool() const { return traffic_; }
  void end();

 private:
  QueueTraffic* traffic_;
};

}  // namespace gpuvm::engine
