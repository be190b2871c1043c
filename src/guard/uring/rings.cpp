#include "guard/uring/rings.h"

#include "guard/uring/entries.h"
#include "guard/uring/ring.h"
#include "memory/lifecycle.h"
#include "memory/provenance.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/vector.h"
#include "signals/own_stack.h"

namespace gpuvm::guard {
namespace uring {
namespace {

constinit os::Mutex mutex(os::Rank::handles);
constinit std::atomic<uint32_t> drivers_inode = 0;

// Never destroyed, since threads submit during exit.
os::Vector<Ring>& rings() {
  static constinit os::Vector<Ring>* all = nullptr;
  return *(all ? all : all = os::create<os::Vector<Ring>>());
}

// A thread's indexes hold only as long as no registration can have gone unseen.
constinit std::atomic<uint32_t> searches = 0;
struct Indexes {
  uint32_t searches;
  std::array<uint32_t, most_indexes> inodes;
};
constinit thread_local Indexes indexes{};

uint32_t& inode_at(unsigned index) {
  if (const uint32_t now = searches; indexes.searches != now) indexes = {now, {}};
  return indexes.inodes[index];
}

// What happens before the start is left to find_rings.
bool is_watching() { return runtime_has_started() && !in_forked_child && level < Level::staged; }

void give_up_blind() { give_up("the program has an io_uring whose queue gpuvm cannot read"); }

// It takes the place of a ring whose descriptor was closed.
void remember(const Ring& ring) {
  const os::Locked locked(mutex);
  rings().erase_if(
      [&](const Ring& old) { return old.inode() == ring.inode() || old.descriptor() == ring.descriptor(); });
  rings().push_back(ring);
}

std::optional<Ring> recall(uint32_t inode) {
  const os::Locked locked(mutex);
  const Ring* ring = rings().find_if([&](const Ring& known) { return known.inode() == inode; });
  return ring ? std::optional(*ring) : std::nullopt;
}

// Remembers the ring, or steps down.
void catch_up_with(int descriptor) {
  has_unseen_buffers = true;
  const uint32_t inode = inode_of(descriptor);
  const bool is_new = !recall(inode);
  const std::optional<Status> status = status_of(descriptor, 0, exclude);
  if (!status) return give_up_blind();
  if (status->is_polled_by_thread || (is_new && has_polling_thread())) return give_up_for_polling();
  if (status->waits_with_memory)
    return give_up("an io_uring request that gpuvm did not see is waiting to use memory");
  if (is_new) remember({descriptor, inode, *status});
}

// Linux does not tell which ring an index names. But the caller's has its entries waiting.
int only_ring_with(uint32_t waiting) {
  int found = -1, matches = 0;
  for_each_ring([&](int descriptor) {
    if (inode_of(descriptor) == drivers_inode) return;
    const std::optional<Status> status = status_of(descriptor);
    if (!status || status->tail != status->head) ++matches;
    if (status && status->tail - status->head == waiting) found = descriptor;
  });
  return matches == 1 ? found : -1;
}

std::optional<Ring> find_unknown(int ring, bool is_index, uint32_t waiting) {
  const int descriptor = is_index ? only_ring_with(waiting) : ring;
  const uint32_t inode = inode_of(descriptor);
  if (is_index) inode_at(ring) = inode;
  if (!recall(inode) && is_ring(descriptor)) catch_up_with(descriptor);
  return recall(inode);
}

}  // namespace

void give_up_for_polling() {
  give_up("a thread of Linux's polls the program's io_uring", "Set the ring up without IORING_SETUP_SQPOLL.");
}

void note_ring(int descriptor, const Parameters& parameters) {
  if (!is_watching() || parameters.flags & Parameters::without_descriptor) return;
  if (os::sandboxed || !(parameters.features & Parameters::linux_5_17)) return give_up_blind();
  remember({descriptor, inode_of(descriptor), parameters});
}

void note_index(unsigned index, int descriptor) {
  if (index < most_indexes && is_watching() && !os::sandboxed) inode_at(index) = inode_of(descriptor);
}

void note_drivers_ring(int descriptor) {
  if (!os::sandboxed) drivers_inode = inode_of(descriptor);
}

void forget_rings() {
  if (!is_watching()) return;
  const os::Locked locked(mutex);
  rings().clear();
}

void keep_submissions(int ring, bool is_index, uint32_t count) {
  if (!is_watching() || (is_index && static_cast<unsigned>(ring) >= most_indexes)) return;
  if (os::sandboxed) return give_up_blind();
  const uint32_t inode = is_index ? inode_at(ring) : inode_of(ring);
  if (!is_index && (!inode || inode == drivers_inode)) return;
  std::optional<Ring> found = recall(inode);
  if (!found) own_stack::run([&] { found = find_unknown(ring, is_index, count); });
  if (!found || !found->keep_entries(count)) return give_up_blind();
  if (found->take_news()) remember(*found);
}

}  // namespace uring

void find_rings() {
  using namespace uring;
  if (!is_watching()) return;
  const bool is_first = searches++ == 0;
  if (os::sandboxed) return;
  own_stack::run([&] {
    for_each_ring([](int descriptor) {
      if (inode_of(descriptor) != drivers_inode) catch_up_with(descriptor);
    });
    // Only once, since reading all mappings takes long.
    if (is_first && has_closed_ring()) give_up_blind();
  });
}

}  // namespace gpuvm::guard
