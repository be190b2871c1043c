#include "device/cuda/program_context.h"

#include "device/cuda/event.h"
#include "os/thread.h"

namespace gpuvm::cuda {
namespace {

constinit os::Mutex mutex(os::Rank::contexts);
constinit std::array<ProgramContext, 128> contexts{};
constinit std::atomic<size_t> ever_used = 0;

}  // namespace

bool ProgramContext::hold() {
  constexpr uint64_t patience_ns = 2'000'000;
  while (is_held.exchange(1)) os::sleep_while(is_held, 1);
  for (const uint64_t deadline = os::now_ns() + patience_ns; enqueuers; os::yield())
    if (os::now_ns() > deadline) return let_go(), false;
  return true;
}

void ProgramContext::let_go() {
  is_held = 0;
  os::wake(is_held);
}

ProgramContext* find_context(Context handle) {
  for (ProgramContext& context : all_contexts())
    if (context.handle == handle) return &context;
  return nullptr;
}

ProgramContext* add_context(Context handle, int device) {
  const os::Locked locked(mutex);
  if (ProgramContext* const known = find_context(handle)) return known;
  ProgramContext* context = find_context(nullptr);
  if (!context && ever_used < contexts.size()) context = &contexts[ever_used++];
  if (context) context->device = device, context->handle = handle;
  return context;
}

std::span<ProgramContext> all_contexts() { return {contexts.data(), ever_used}; }

Enqueuing::Enqueuing(ProgramContext* context) : context_(context) {
  if (!context) return;
  for (++context->enqueuers; context->is_held; ++context->enqueuers) {
    --context->enqueuers;
    os::sleep_while(context->is_held, 1);
  }
}

// A program that always has work queued is held up until that has run, but only once earlier work has shown how
// long it takes. Holding also keeps a capture from beginning, which the fence would spoil.
IdleContext::IdleContext(Context handle) : context_(find_context(handle)) {
  if (!context_) return;
  ++context_->awaiting_idle;
  constexpr uint64_t least_patience_ns = 200'000, most_patience_ns = 1'000'000'000;
  constexpr unsigned about_50_ms = 9;
  for (uint64_t patience_ns = least_patience_ns; is_running();) {
    if (open_captures || !context_->hold()) {
      os::pause_after(about_50_ms);
      continue;
    }
    const uint64_t start = os::now_ns();
    const bool is_capturing = open_captures;
    const FenceRef work = is_capturing ? FenceRef{} : record_all(*context_);
    if ((holds_ = !is_capturing && is_over_by(work, start + patience_ns))) return;
    context_->let_go();
    is_over_by(work, UINT64_MAX);
    patience_ns = std::min(2 * (os::now_ns() - start), most_patience_ns);
  }
}

IdleContext::~IdleContext() {
  if (holds_) context_->let_go();
  if (context_) --context_->awaiting_idle;
}

bool IdleContext::is_over_by(const FenceRef& work, uint64_t deadline_ns) const {
  constexpr unsigned longest_pause = 4;
  for (unsigned pauses = 0; !work.is_over(); os::pause_after(std::min(pauses++, longest_pause)))
    if (!is_running() || os::now_ns() > deadline_ns) return false;
  return true;
}

}  // namespace gpuvm::cuda
