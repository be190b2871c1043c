#include "device/cuda/event.h"

#include "os/thread.h"

namespace gpuvm::cuda {
namespace {

class OwnEvent final : public EventFence {
 public:
  OwnEvent(const KnownContext& its_context, Event event) : EventFence(its_context), event_(event) {}

  void* native() override { return event_; }

 private:
  void destroy() override {
    if (const Current current(context()); current) cu.cuEventDestroy(event_);
    os::destroy(this);
  }

  Event event_;
};

class LentFence final : public Fence {
 public:
  LentFence(KnownContext& context, FenceRef event) : context_(context), event_(std::move(event)) {
    ++context_.lent_fences;
  }

 private:
  bool is_done() override { return event_.is_done(); }
  bool has_failed() override { return event_.has_failed(); }
  bool wait() override { return event_.wait_for_own_copy(); }
  void* native() override { return nullptr; }
  void destroy() override {
    event_ = {};
    --context_.lent_fences;
    os::destroy(this);
  }

  KnownContext& context_;
  FenceRef event_;
};

template <class Record>
FenceRef record(const KnownContext& context, Record record_in) {
  Event event = nullptr;
  if (cu.cuEventCreate(&event, untimed_event) != success) return {};
  FenceRef fence(os::create<OwnEvent>(context, event));
  return record_in(event) == success ? fence : FenceRef{};
}

}  // namespace

bool EventFence::has_failed() {
  const Result result = ask(cu.cuEventQuery);
  return result != success && result != not_ready;
}

Result EventFence::ask(Result (*question)(Event)) {
  if (is_known_done()) return success;
  const Current current(context_);
  if (!current) return context_is_destroyed;
  const Result result = question(static_cast<Event>(native()));
  if (result == success) done_ = true;
  return result;
}

FenceRef record_event(const KnownContext& context, Stream stream) {
  return record(context, [&](Event event) { return cu.cuEventRecord(event, stream); });
}

FenceRef record_for_any_driver(KnownContext& context, Stream stream) {
  FenceRef event = record_event(context, stream);
  return event ? FenceRef(os::create<LentFence>(context, std::move(event))) : FenceRef{};
}

// Synchronising a blocking stream misses the legacy stream's work, which only an event follows. But it waits as
// the program has asked, by spinning or by sleeping.
bool await_stream(const KnownContext& context, Stream stream) {
  const FenceRef turn = record_event(context, stream);
  return cu.cuStreamSynchronize(stream) == success && turn && turn.wait();
}

bool is_idle_within(const KnownContext& context, Stream stream, uint64_t patience_ns) {
  const auto is_met_within = [](uint64_t ns, auto is_met) {
    for (const uint64_t deadline = os::now_ns() + ns; !is_met();)
      if (os::now_ns() >= deadline) return is_met();
    return true;
  };
  if (!is_met_within(patience_ns, [&] { return cu.cuStreamQuery(stream) == success; })) return false;
  unsigned flags = 0;
  if (cu.cuStreamGetFlags(stream, &flags) == success && flags & non_blocking_stream) return true;
  constexpr uint64_t event_latency_ns = 30'000;
  const FenceRef turn = record_event(context, stream);
  return turn && is_met_within(event_latency_ns, [&] { return turn.is_done(); });
}

FenceRef record_all(const KnownContext& context) {
  if (!cu.cuCtxRecordEvent) return {};
  return record(context, [&](Event event) { return cu.cuCtxRecordEvent(context.handle, event); });
}

}  // namespace gpuvm::cuda
