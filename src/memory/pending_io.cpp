#include "memory/pending_io.h"

#include "device/transfer.h"
#include "os/pages.h"
#include "os/process.h"
#include "signals/postpone.h"

namespace gpuvm::pending_io {
namespace {

constexpr size_t few = 64;

constinit os::Mutex mutex(os::Rank::pending);
constinit os::NeverDestroyed<os::Vector<Command>> commands;
constinit std::atomic<uint64_t> last_number = 0;
constinit std::atomic<bool> any = false;
constinit size_t prune_at = few;

bool is_empty() { return !any || in_forked_child; }

// No fault and no guard takes this lock, and keeping signals away would double a small command's cost. But a
// linked array's holder does, and a collector may be waiting for it.
class ListLocked {
 public:
  ListLocked() {
    if (linked_array_count || collector_signals) blocked_.emplace();
    mutex.lock();
  }
  ListLocked(const ListLocked&) = delete;
  ~ListLocked() {
    any = !commands->empty();
    mutex.unlock();
  }

 private:
  std::optional<os::SignalsBlocked> blocked_;
};

bool matches(const Filter& filter, const Command& command) {
  return command.access >= filter.at_least && command.bytes.overlaps(filter.bytes) &&
         command.kind == filter.kind.value_or(command.kind) &&
         (!filter.queue || command.queue == filter.queue) && (command.fence || !filter.has_fence);
}

void erase_finished(const Filter& filter) {
  commands->erase_if([&](const Command& command) {
    return command.fence && matches(filter, command) && (command.fence.is_done() || command.fence.has_failed());
  });
}

void give_fences(const Filter& filter) {
  for (Command& command : *commands) {
    if (command.fence || !matches(filter, command)) continue;
    const FenceRef marker = command.enqueue_marker(command.queue);
    for (Command& other : *commands)
      if (!other.fence && other.queue == command.queue) other.fence = marker;
  }
}

}  // namespace

void add(Command command) {
  if (command.bytes.empty() || in_forked_child) return;
  const ListLocked locked;
  command.number = ++last_number;
  const auto is_same = [&](const Command& other) {
    return !other.fence && other.queue == command.queue && other.bytes == command.bytes &&
           other.access == command.access;
  };
  if (Command* same = command.fence ? nullptr : commands->find_if(is_same)) {
    same->number = command.number;
    return;
  }
  // Asking the driver has a price, so finished commands are looked for only as the list grows.
  if (commands->size() >= prune_at) {
    erase_finished({});
    give_fences({});
    prune_at = commands->size() + std::max(few, commands->size() / 2);
  }
  commands->push_back(std::move(command));
}

Range busy_part(const Filter& filter) {
  if (is_empty()) return {};
  const ListLocked locked;
  give_fences(filter);
  erase_finished(filter);
  Range hull;
  for (const Command& command : *commands)
    if (matches(filter, command)) hull = hull.hull(command.bytes);
  return hull.empty() ? hull : hull.outer(os::page_size()).clip(filter.bytes);
}

Fences fences_of(const Filter& filter) {
  Fences fences;
  if (is_empty()) return fences;
  const ListLocked locked;
  give_fences(filter);
  for (const Command& command : *commands)
    if (command.fence && matches(filter, command)) fences.push_back(command.fence);
  return fences;
}

void wait_for(const Fences& fences) {
  for (const FenceRef& fence : fences) {
    const DeviceWait waiting;
    std::ignore = fence.wait();
  }
}

void wait_for(const Filter& filter) {
  const Fences fences = fences_of(filter);
  if (fences.empty()) return;
  wait_for(fences);
  const ListLocked locked;
  erase_finished(filter);
}

uint64_t latest_number() { return last_number; }

void forget_up_to(const void* queue, uint64_t number) {
  if (is_empty()) return;
  const ListLocked locked;
  commands->erase_if(
      [&](const Command& command) { return command.queue == queue && command.number <= number; });
}

void forget_finished() {
  if (is_empty()) return;
  const ListLocked locked;
  erase_finished({});
}

}  // namespace gpuvm::pending_io
