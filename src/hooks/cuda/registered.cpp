#include "hooks/cuda/registered.h"

#include "engine/tracking.h"
#include "hooks/cuda/call.h"

namespace gpuvm::hooks::cuda {
namespace {

struct Registered {
  Range bytes;
  const ProgramContext* context;
};

constinit os::Mutex mutex(os::Rank::pending);
constinit os::NeverDestroyed<os::Vector<Registered>> ranges;

template <class Predicate>
bool forget_oldest(Predicate has_ended) {
  const os::Locked locked(mutex);
  Registered* const found = ranges->find_if(has_ended);
  if (!found) return false;
  engine::end_sharing(found->bytes);
  ranges->erase(found);
  return true;
}

}  // namespace

void forget_registered(const ProgramContext& context) {
  while (forget_oldest([&](const Registered& range) { return range.context == &context; })) {
  }
}

// (first, bytes, flags)
int register_memory(Call& call) {
  const Registered range{Range::of(call.pointer<void>(0), call[1]), current_context()};
  engine::begin_sharing(range.bytes);
  const int error = call.forward();
  if (error != success) return engine::end_sharing(range.bytes), error;
  const os::Locked locked(mutex);
  ranges->push_back(range);
  return error;
}

int unregister_memory(Call& call) {
  const int error = free_and_wait(call);
  if (error == success) forget_oldest([&](const Registered& range) { return range.bytes.begin == call[0]; });
  return error;
}

}  // namespace gpuvm::hooks::cuda
