// The contexts that the program has put work in, and gpuvm's turns among its commands.
#pragma once

#include <span>

#include "device/cuda/context.h"
#include "device/device.h"

namespace gpuvm::cuda {

// Its handle is null while the record is unused.
struct ProgramContext : KnownContext {
  // The driver keeps other threads' commands out of a context while it copies ordinary memory, so a download is
  // never torn by a kernel. This does the same. It gives up on a thread that stays inside the driver.
  [[nodiscard]] bool hold();
  void let_go();

  enum class Life : uint8_t { running, ending, abandoned };  // the last at the exit, with no more calls to make

  int device = 0;
  Device* shadows = nullptr;  // the front end's
  std::atomic<Life> life = Life::running;
  std::atomic<unsigned> host_functions = 0;
  std::atomic<unsigned> enqueuers = 0, awaiting_idle = 0;
  os::Futex is_held = 0;
};

// Over all contexts, since the streams of any can join one.
inline constinit std::atomic<size_t> open_captures = 0;

// The first is null if there is none, and the second if the program has very many.
ProgramContext* find_context(Context handle);
ProgramContext* add_context(Context handle, int device);

std::span<ProgramContext> all_contexts();

// Lives around each command. It waits while the context is held.
class Enqueuing {
 public:
  explicit Enqueuing(ProgramContext* context);
  Enqueuing(const Enqueuing&) = delete;
  ~Enqueuing() {
    if (context_) --context_->enqueuers;
  }

 private:
  ProgramContext* context_;
};

// To unpin, the driver waits for all kernels with a lock held that every launch and copy needs, and a kernel
// may be waiting for one of those. So this waits outside the driver, and holds the context once it is idle.
// That is current. False if it has been abandoned.
class IdleContext {
 public:
  explicit IdleContext(Context handle);
  IdleContext(const IdleContext&) = delete;
  ~IdleContext();

  explicit operator bool() const { return !context_ || context_->life != ProgramContext::Life::abandoned; }

 private:
  bool is_running() const { return context_->life == ProgramContext::Life::running; }
  bool is_over_by(const FenceRef& work, uint64_t deadline_ns) const;

  ProgramContext* const context_;
  bool holds_ = false;
};

}  // namespace gpuvm::cuda
