#include "memory/block_pool.h"

#include "memory/block_sizes.h"
#include "memory/pending_io.h"
#include "memory/pins.h"
#include "os/headroom.h"
#include "os/process.h"
#include "os/range_map.h"
#include "os/thread.h"
#include "os/workers.h"
#include "stats/counters.h"

namespace gpuvm {
namespace {

constexpr size_t most_blocks = 4096;  // each may add two mappings

struct Record : Block {
  const BlockSource* source = nullptr;
  bool is_zero = false;
  bool is_new = true;  // it has been neither transferred nor freed
  uint64_t freed_ns = 0;
  Device* used_by = nullptr;  // in its latest life
};

constinit os::Mutex mutex(os::Rank::blocks);
constinit os::RangeMap live;                               // the program's blocks
constinit os::NeverDestroyed<os::Vector<Record*>> spares;  // the oldest first
constinit size_t live_count = 0;
constinit std::atomic<unsigned> in_the_making = 0;
constinit std::atomic<bool> keeps_pages = false;

std::optional<os::RangeMap::Entry> lowest_live(Range bytes) {
  return in_forked_child || live.empty() ? std::nullopt : live.first_in(bytes);
}

// These three need the lock.
Record* live_around(Range bytes) {
  const auto entry = lowest_live(bytes);
  return entry && entry->range.contains(bytes) ? reinterpret_cast<Record*>(entry->value) : nullptr;
}

void remove_live(const Record& record) {
  live.erase(record.pages);
  --live_count;
}

void add_spare(Record& record) {
  record.freed_ns = os::now_ns();
  spares->push_back(&record);
  spare_block_bytes += record.pages.size();
  count_extra_memory(Side::host, static_cast<ptrdiff_t>(record.pages.size()));
}

bool fits(const Record& spare, const BlockSource& source, size_t bytes, size_t alignment) {
  const size_t capacity = spare.pages.size();
  return spare.source == &source && spare.pages.begin % alignment == 0 && capacity >= bytes &&
         capacity <= std::max(block_capacity(bytes), bytes + bytes / 8);
}

Record* remove_spare(Record** place) {
  Record* const spare = *place;
  spares->erase(place);
  spare_block_bytes -= spare->pages.size();
  count_extra_memory(Side::host, -static_cast<ptrdiff_t>(spare->pages.size()));
  return spare;
}

// Its pages are not there yet, unless the allocator had them.
Record* make_block(const BlockSource& source, size_t capacity) {
  void* const memory = source.allocate(os::page_size_for(capacity), capacity);
  if (!memory) return nullptr;
  auto* const record = os::create<Record>();
  record->pages = Range::of(memory, capacity);
  record->source = &source;
  expect_growth(capacity);
  if (capacity >= os::huge_page_size) os::prefer_huge_pages(record->pages);
  return record;
}

// The allocator may keep the pages.
void free_block(Record& record) {
  retire_pins(record.pages);
  discard_block_pages(record.pages);
  record.source->free(record.pages);
  os::destroy(&record);
}

// Where the allocator has mapped huge pages, Linux discards only whole ones, and does not say so.
void clear(Range pages) {
  constexpr size_t piece = 4 * MiB, most_threads = 4;
  const Range whole = pages.inner(os::huge_page_size);
  const bool is_discarded = !whole.empty() && !any_pin(pages) && discard_block_pages(whole);
  const os::HandlersPostponed postponed;
  for (const Range rest : pages.around(is_discarded ? whole : Range{}))
    share_pieces(rest, piece, most_threads, [](Range part) { memset(part.data(), 0, part.size()); });
}

struct Making : Job {
  Making(Device& device, const Record& model)
      : visit(device), source(*model.source), capacity(model.pages.size()) {
    run = [](Job& job) { static_cast<Making&>(job).make(); };
    ++in_the_making;
    spare_block_bytes += capacity;
  }

  void make() {
    if (Record* const record = make_block(source, capacity)) {
      clear(record->pages);
      record->is_zero = true;
      pin(*visit, record->pages, os::Protection::read_write);
      const os::Locked locked(mutex);
      add_spare(*record);
    }
    spare_block_bytes -= capacity;
    --in_the_making;
    os::destroy(this);
  }

  DeviceVisit visit;
  const BlockSource& source;
  const size_t capacity;
};

// Needs the lock. Two blocks serve a program that frees them, so it is the third that tells.
void make_ahead(const Record& used, Device& device) {
  constexpr unsigned blocks_that_tell = 3, most_ahead = 2;
  BlockSize* const size = find_block_size(used.asked_for);
  if (!size || ++size->blocks_used < blocks_that_tell) return;
  const auto is_alike = [&](const Record* spare) { return fits(*spare, *used.source, used.asked_for, 1); };
  for (size_t ahead = std::ranges::count_if(*spares, is_alike) + in_the_making; ahead < most_ahead; ++ahead) {
    if (spare_block_bytes + used.pages.size() > spare_allowance(0) || !can_pin(device, used.pages.size()))
      return;
    dispatch(*os::create<Making>(device, used));
  }
}

// Where the program's pages may not move, a block gets its pin between two lives. Waiting for that costs less
// than staging the block does once. If the driver takes too long, it becomes a spare again later.
void pin_spare_for(const BlockSource& source, size_t bytes, size_t alignment) {
  std::optional<DeviceVisit> visit;
  Record* record = nullptr;
  {
    const os::Locked locked(mutex);
    Record** best = nullptr;
    for (Record*& spare : *spares) {
      if (!fits(*spare, source, bytes, alignment)) continue;
      if (any_pin(spare->pages)) return;
      if (spare->used_by) best = &spare;
    }
    if (!best || !can_pin(*(*best)->used_by, (*best)->pages.size())) return;
    record = remove_spare(best);
    visit.emplace(*std::exchange(record->used_by, nullptr));
    spare_block_bytes += record->pages.size();
    ++in_the_making;
  }
  run_on_worker(Patience::while_it_progresses, [record, device = std::move(*visit)] {
    pin(*device, record->pages, os::Protection::read_write);
    const os::Locked locked(mutex);
    add_spare(*record);
    spare_block_bytes -= record->pages.size();
    --in_the_making;
  });
}

template <class Predicate>
void free_oldest_spares_while(Predicate unwanted) {
  for (;;) {
    Record* spare = nullptr;
    {
      const os::Locked locked(mutex);
      if (spares->empty() || !unwanted(**spares->begin())) return;
      spare = remove_spare(spares->begin());
    }
    free_block(*spare);
    note_progress();
  }
}

}  // namespace

void note_transfer_size(size_t bytes) {
  if (bytes < smallest_block) return;
  const os::Locked locked(mutex);
  add_block_size(bytes);
}

Range take_block(const BlockSource& source, size_t bytes, size_t alignment, Contents contents) {
  if (bytes < smallest_block || !find_block_size(bytes) || in_forked_child || is_barred_from(Level::pinned) ||
      DriverScope::active() || os::HandlersPostponed::active() ||
      alignment > os::page_size_for(block_capacity(bytes)))
    return {};
  const int program_errno = errno;
  if (level == Level::pinned) pin_spare_for(source, bytes, alignment);
  errno = program_errno;
  Record* record = nullptr;
  {
    const os::Locked locked(mutex);
    BlockSize* const size = find_block_size(bytes);
    if (!size || live_count >= most_blocks) return {};
    // The newest is the likeliest to be in the processor's cache, but a pin is worth more.
    Record** best = nullptr;
    for (Record*& spare : *spares)
      if (fits(*spare, source, bytes, alignment) &&
          (!best || any_pin(spare->pages) || !any_pin((*best)->pages)))
        best = &spare;
    if (!best || (contents == Contents::zeroes && !(*best)->is_zero && any_pin((*best)->pages))) {
      if (size->credit == 0) return {};
      --size->credit;
    }
    if (best) record = remove_spare(best);
  }
  // Its alignment takes address space that the program may need.
  if (!record && !os::address_space_is_limited() && !os::data_is_limited())
    record = make_block(source, block_capacity(bytes));
  errno = program_errno;
  if (!record) return {};
  const Range pages = record->pages;
  if (!std::exchange(record->is_zero, false) && contents == Contents::zeroes) clear(pages);
  record->asked_for = bytes;
  record->used_by = nullptr;
  const os::Locked locked(mutex);
  if (live.insert({pages, address_of(record)})) {
    ++live_count;
  } else {
    retire_pins(pages);
    os::destroy(record);
  }
  return pages;
}

Range block_at(Address start) {
  const auto entry = lowest_live({start, start + 1});
  return entry && entry->range.begin == start ? entry->range : Range{};
}

// A program may free the source of an upload that is still queued, and be lucky.
bool recycle_block(Range pages) {
  if (!is_barred_from(Level::pinned) && pending_io::busy_part(pages).empty()) {
    const os::Locked locked(mutex);
    if (Record* const record = live_around(pages)) {
      remove_live(*record);
      record->is_new = false;
      add_spare(*record);
      watch_peak();
      return true;
    }
  }
  forget_blocks(pages);
  return false;
}

Block block_around(Range bytes) {
  if (!lies_in_block(bytes)) return {};
  const os::Locked locked(mutex);
  const Record* const record = live_around(bytes);
  return record ? Block(*record) : Block{};
}

bool lies_in_block(Range bytes) {
  const auto entry = lowest_live(bytes);
  return entry && entry->range.contains(bytes);
}

bool any_block(Range bytes) { return lowest_live(bytes).has_value(); }

void note_block_use(Range bytes, Device& device, size_t moving) {
  if (moving < bytes.size() / 2 || !lies_in_block(bytes)) return;
  const os::Locked locked(mutex);
  Record* const record = live_around(bytes);
  if (!record) return;
  record->used_by = &device;
  if (std::exchange(record->is_new, false)) make_ahead(*record, device);
}

// A network's registration cache knows the pages at each address that the program has sent from, and would not
// see gpuvm's system call.
bool discard_block_pages(Range pages) { return level == Level::lazy && !keeps_pages && os::discard(pages); }

void keep_pages_of_blocks() { keeps_pages = true; }

void forget_device_of_blocks(const Device& device) {
  const auto forget = [&](Record& record) {
    if (record.used_by == &device) record.used_by = nullptr;
  };
  const os::Locked locked(mutex);
  for (Record* spare : *spares) forget(*spare);
  for (Range rest = Range::everything(); const auto entry = lowest_live(rest);) {
    forget(*reinterpret_cast<Record*>(entry->value));
    rest.begin = entry->range.end;
  }
}

void forget_blocks(Range bytes) {
  while (any_block(bytes)) {
    Range pages;
    {
      const os::Locked locked(mutex);
      const auto entry = lowest_live(bytes);
      if (!entry) break;
      pages = entry->range;
      auto* const record = reinterpret_cast<Record*>(entry->value);
      remove_live(*record);
      os::destroy(record);
    }
    retire_pins(pages);
  }
}

void trim_spare_blocks(size_t mapped_just_now) {
  free_oldest_spares_while([&](const Record&) { return spare_block_bytes > spare_allowance(mapped_just_now); });
}

void free_spare_blocks(uint64_t unused_for_ns) {
  free_oldest_spares_while([&](const Record& spare) { return os::now_ns() - spare.freed_ns >= unused_for_ns; });
}

void empty_pool() {
  while (in_the_making) os::pause_after(0);
  await_unpinning();
  free_spare_blocks(0);
}

}  // namespace gpuvm
