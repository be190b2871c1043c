#include "memory/pending_io.h"

#include "os/pages.h"
#include "os/process.h"
#include "os/range_tree.h"

namespace gpuvm::pending_io {
namespace {

using os::RangeTree;

constexpr size_t few = 64;
constexpr std::array kinds{Kind::ordinary, Kind::edge, Kind::linked};

struct ByBytes : RangeTree::Node {};
struct ByQueue : RangeTree::Node {};
struct Entry : ByBytes, ByQueue, Command {
  uint64_t number;
};

constinit os::Mutex mutex(os::Rank::pending);
constinit std::array<std::array<RangeTree, 2>, kinds.size()> by_bytes;  // for each kind and access
constinit RangeTree fenced, unfenced;                                   // by queue
constinit size_t size = 0;
constinit std::atomic<uint64_t> last_number = 0;
constinit std::atomic<bool> any = false;
constinit size_t prune_at = few;

bool is_empty() { return !any || in_forked_child; }

class ListLocked {
 public:
  ListLocked() = default;
  ListLocked(const ListLocked&) = delete;
  ~ListLocked() { any = size > 0; }

 private:
  os::Locked locked_{mutex};
};

RangeTree& tree_of(Kind kind, Access access) {
  return by_bytes[static_cast<size_t>(kind)][static_cast<size_t>(access)];
}

Range key_of(const void* queue) { return queue ? Range::of(queue, 1) : Range::everything(); }

template <class Link>
Entry* entry_of(RangeTree::Node* node) {
  return static_cast<Entry*>(static_cast<Link*>(node));
}

void insert(Command command) {
  Entry& entry = *os::create<Entry>();
  static_cast<Command&>(entry) = std::move(command);
  entry.number = ++last_number;
  entry.ByBytes::range = entry.bytes;
  entry.ByQueue::range = key_of(entry.queue);
  tree_of(entry.kind, entry.access).insert(static_cast<ByBytes&>(entry));
  (entry.fence ? fenced : unfenced).insert(static_cast<ByQueue&>(entry));
  ++size;
}

void erase(Entry& entry) {
  tree_of(entry.kind, entry.access).erase(static_cast<ByBytes&>(entry));
  (entry.fence ? fenced : unfenced).erase(static_cast<ByQueue&>(entry));
  os::destroy(&entry);
  --size;
}

bool is_over(const Entry& entry) { return entry.fence && entry.fence.is_over(); }

bool matches(const Filter& filter, const Entry& entry) {
  return (!filter.queue || entry.queue == filter.queue) && (entry.fence || !filter.has_fence);
}

template <class Visit>
void for_each_tree(const Filter& filter, Visit visit) {
  for (const Kind kind : kinds)
    for (const Access access : {Access::read, Access::write})
      if (access >= filter.at_least && kind == filter.kind.value_or(kind)) visit(tree_of(kind, access));
}

template <class Visit>
void for_each_match(const Filter& filter, Visit visit) {
  for_each_tree(filter, [&](const RangeTree& tree) {
    tree.for_each_in(filter.bytes, [&](RangeTree::Node& node) {
      if (Entry& entry = *entry_of<ByBytes>(&node); matches(filter, entry)) visit(entry);
    });
  });
}

void erase_finished(const Filter& filter) {
  for_each_match(filter, [](Entry& entry) {
    if (is_over(entry)) erase(entry);
  });
}

// One for each of these queues that has a command without a fence.
void enqueue_markers(Range queues) {
  while (const Entry* first = entry_of<ByQueue>(unfenced.first_in(queues))) {
    const Range queue = key_of(first->queue);
    queues.begin = queue.end;
    const FenceRef marker = first->enqueue_marker(first->queue);
    if (!marker) continue;
    unfenced.for_each_in(queue, [&](RangeTree::Node& node) {
      unfenced.erase(node);
      entry_of<ByQueue>(&node)->fence = marker;
      fenced.insert(node);
    });
  }
}

// The bytes of the first or last unfinished command in the range. Erases the finished ones on its way.
Range outermost(const RangeTree& tree, Range range, bool last) {
  while (Entry* entry = entry_of<ByBytes>(last ? tree.last_in(range) : tree.first_in(range))) {
    if (!entry->fence) enqueue_markers(key_of(entry->queue));
    if (!is_over(*entry)) return entry->bytes;
    erase(*entry);
  }
  return {};
}

}  // namespace

void add(Command command) {
  if (command.bytes.empty() || in_forked_child) return;
  const ListLocked locked;
  Entry* same = entry_of<ByBytes>(tree_of(command.kind, command.access).find(command.bytes));
  if (same && !same->fence && !command.fence && same->queue == command.queue) {
    same->number = ++last_number;
    return;
  }
  // Asking the driver has a price, so finished commands are looked for only as the list grows.
  if (size >= prune_at) {
    erase_finished({});
    enqueue_markers(Range::everything());
    prune_at = size + std::max(few, size / 2);
  }
  insert(std::move(command));
}

Range busy_part(Range bytes, Access at_least, std::optional<Kind> kind) {
  if (is_empty()) return {};
  const ListLocked locked;
  Range hull;
  for_each_tree({bytes, at_least, kind}, [&](const RangeTree& tree) {
    // The commands in between need no asking.
    Range busy = outermost(tree, bytes, false);
    for (Range above = busy; !above.empty(); hull = hull.hull(busy)) {
      above = outermost(tree, {busy.end, bytes.end}, true);
      busy = busy.hull(above);
    }
  });
  return hull.empty() ? hull : hull.outer(os::page_size()).clip(bytes);
}

void give_fences(const void* queue) {
  if (is_empty()) return;
  const ListLocked locked;
  enqueue_markers(key_of(queue));
}

Fences fences_of(const Filter& filter) {
  Fences fences;
  if (is_empty()) return fences;
  const ListLocked locked;
  for_each_match(filter, [&](const Entry& entry) {
    if (!entry.fence) enqueue_markers(key_of(entry.queue));
    if (entry.fence) fences.push_back(entry.fence);
  });
  return fences;
}

void wait_for(const Fences& fences) {
  for (const FenceRef& fence : fences) {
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
  for (const RangeTree* tree : {&fenced, &unfenced})
    tree->for_each_in(key_of(queue), [&](RangeTree::Node& node) {
      if (Entry& entry = *entry_of<ByQueue>(&node); entry.number <= number) erase(entry);
    });
}

void forget_finished() {
  if (is_empty()) return;
  const ListLocked locked;
  erase_finished({});
}

}  // namespace gpuvm::pending_io
