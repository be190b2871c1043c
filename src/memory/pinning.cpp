#include "memory/pinning.h"

#include <sys/mman.h>

#include <algorithm>

#include "memory/reserve.h"
#include "os/process.h"
#include "os/scratch.h"
#include "os/symbols.h"
#include "os/thread.h"
#include "os/workers.h"
#include "os/world.h"

namespace gpuvm {

// What it takes to try a pin. It is kept, since freeing it would wait for kernels.
struct PinTrial {
  explicit PinTrial(Device& its_device) : device(its_device) {}
  PinTrial(const PinTrial&) = delete;
  ~PinTrial() {
    if (probe) undo_pinning(device, *probe);
    if (buffer) buffer->destroy();
  }

  Device& device;
  os::Scratch pages{2 * Pinned::least_upload};
  Buffer* buffer = nullptr;
  std::optional<Pinning> probe;
};

namespace {

using os::Protection;

constexpr size_t most_threads = 8;

// Other pages are about to take the place of those that are aside. A network's registration cache watches libc.
void announce_new_pages(Range empty) {
  if (level == Level::lazy) return;
  reinterpret_cast<decltype(&madvise)>(os::libc_symbol("madvise"))(empty.data(), empty.size(), MADV_DONTNEED);
}

// The pages are writable for a moment, which is safe only because nobody runs.
bool copy_home(Range aside, Range pages, Protection after) {
  announce_new_pages(pages);
  const os::StoppedWorld world;
  if (!world.holds() || !os::protect(aside, Protection::read)) return false;
  const bool copies = os::protect(pages, Protection::read_write);
  if (copies) memcpy(pages.data(), aside.data(), pages.size());
  restore_protection(pages, copies ? after : Protection::none);
  if (copies) os::unmap(aside);
  return copies;
}

// Whether `aside` is still gpuvm's. It holds the only copy of the bytes, so there is no giving up.
bool move_home(Range aside, Range pages, Protection after, bool keeps_place) {
  constexpr unsigned most_attempts = 8;
  for (unsigned attempt = 0;; os::pause_after(attempt++)) {
    if (os::protect(aside, after)) {
      if (keeps_place && os::move_back_and_keep(aside, pages)) return true;
      if (os::move_back(aside, pages)) return false;
    }
    if (attempt > 0 && copy_home(aside, pages, after)) return false;
    if (attempt == most_attempts)
      os::die("cannot put the pages at ", pages, " back: Linux refuses to move them");
    spend_reserve();
  }
}

// The alias is left writable and empty: a driver that does not follow the pages touches it, and no harm is
// done.
std::optional<Pinning> pin_untried(Device& device, Range pages, Protection after) {
  const os::Moved moved = os::move_aside(pages);
  const Range alias = moved.pages;
  if (moved.error == os::MoveError::refused) --device.pin_credit;
  if (moved.error != os::MoveError::none) return {};
  void* handle = nullptr;
  if (os::protect(alias, Protection::read_write)) {
    // The driver would fault them in on one thread.
    if (os::resident(alias) != os::Resident::all)
      share_pieces(alias, os::huge_page_size, most_threads, os::populate);
    if (!(handle = device.pin(alias))) --device.pin_credit;
  }
  const bool has_alias = move_home(alias, pages, after, handle);
  if (has_alias && os::replace(alias, Protection::read_write)) return Pinning{{pages, alias.begin}, handle};
  if (handle) device.unpin(handle);
  if (has_alias) os::unmap(alias);
  return {};
}

// Bytes go up and come back. The host writes them last, since Linux 5.9 to 5.18 then copies a pinned page that
// has been protected.
bool follows_pages(Buffer& trial, CopyQueue& queue, const Pinned& pinned) {
  const Range pages = pinned.pages, sent = Range::of(pages.data(), Pinned::least_upload);
  const Range received = Range::of(sent.data() + sent.size(), Pinned::least_download);
  if (!os::protect(pages, Protection::read_write)) return false;
  std::fill(sent.data(), sent.data() + sent.size(), 1);
  std::fill(received.data(), received.data() + received.size(), 0);
  return trial.transfer(queue, Direction::upload, 0, pinned.alias_of(sent)) &&
         trial.transfer(queue, Direction::download, 0, pinned.alias_of(received)) &&
         std::equal(received.data(), received.data() + received.size(), sent.data());
}

Buffer* allocate_trial_buffer(Device& device) {
  return device.allocate(align_up(Pinned::least_upload, device.granule));
}

// Null if the device does not pass the probe.
PinTrial* take_trial(Device& device, CopyQueue& queue) {
  {
    const os::Locked locked(device.mutex);
    if (!device.idle_trials.empty()) return device.idle_trials.pop_back();
  }
  auto* const trial = os::create<PinTrial>(device);
  if (trial->pages && (trial->buffer = allocate_trial_buffer(device)) &&
      (trial->probe = pin_untried(device, trial->pages.bytes(), Protection::none))) {
    if (follows_pages(*trial->buffer, queue, trial->probe->pinned)) return trial;
    device.pin_credit = 0;
  }
  os::destroy(trial);
  return nullptr;
}

// A driver that is out of pins may only pretend. This reads the pages, so it can spoil nothing.
bool is_really_pinned(Buffer& trial, CopyQueue& queue, const Pinned& pinned) {
  const Range last = pinned.alias_of({pinned.pages.end - Pinned::least_upload, pinned.pages.end});
  return trial.transfer(queue, Direction::upload, 0, last) && os::resident(last) == os::Resident::none;
}

std::optional<Pinning> pin_and_try(Buffer& trial, CopyQueue& queue, Range pages, Protection after) {
  constexpr int full_credit = 8;
  Device& device = trial.device;
  const std::optional<Pinning> made = pin_untried(device, pages, after);
  if (!made) return {};
  if (is_really_pinned(trial, queue, made->pinned) &&
      os::replace(made->pinned.alias_of(pages), Protection::none)) {
    device.pin_credit = full_credit;
    return made;
  }
  --device.pin_credit;
  undo_pinning(device, *made);
  return {};
}

}  // namespace

std::optional<Pinning> pin_and_move(Device& device, Range pages, Protection after) {
  const BorrowedQueue queue(device);
  PinTrial* const trial = queue ? take_trial(device, *queue) : nullptr;
  if (!trial) return {};
  if (!trial->buffer) trial->buffer = allocate_trial_buffer(device);
  const std::optional<Pinning> made =
      trial->buffer ? pin_and_try(*trial->buffer, *queue, pages, after) : std::nullopt;
  const os::Locked locked(device.mutex);
  device.idle_trials.push_back(trial);
  return made;
}

bool free_trial_buffers(Device& device) {
  os::Vector<Buffer*> buffers;
  {
    const os::Locked locked(device.mutex);
    for (PinTrial* trial : device.idle_trials)
      if (trial->buffer) buffers.push_back(std::exchange(trial->buffer, nullptr));
  }
  for (Buffer* buffer : buffers) buffer->destroy();
  return !buffers.empty();
}

void free_pin_trials(Device& device) {
  os::Vector<PinTrial*> trials;
  {
    const os::Locked locked(device.mutex);
    std::swap(trials, device.idle_trials);
  }
  for (PinTrial* trial : trials) os::destroy(trial);
}

void undo_pinning(Device& device, const Pinning& pinning) {
  device.unpin(pinning.handle);
  os::unmap(pinning.pinned.alias_of(pinning.pinned.pages));
}

}  // namespace gpuvm
