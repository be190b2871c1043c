// The contexts that the program has put work in.
#pragma once

#include <span>

#include "device/cuda/event.h"

namespace gpuvm::hooks::cuda {

using namespace gpuvm::cuda;

// Its handle is null while the record is unused.
struct ProgramContext : KnownContext {
  // The driver keeps other threads' commands out of a context while it copies ordinary memory, so a download is
  // never torn by a kernel. This does the same. It gives up on a thread that stays inside the driver.
  [[nodiscard]] bool hold();
  void let_go();

  int device = 0;
  Device* shadows = nullptr;  // the front end's
  std::atomic<unsigned> host_functions = 0;
  std::atomic<unsigned> enqueuers = 0;
  os::Futex is_held = 0;
};

// Null if the thread has none, or the program has very many.
ProgramContext* current_context();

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

}  // namespace gpuvm::hooks::cuda
