#include "stats/last_sites.h"

#include "os/arena.h"
#include "os/hash.h"

namespace gpuvm {
namespace {

// Why arrays left their devices, by address, since their records may go too.
struct alignas(8) Loss {
  uint32_t array;  // a hash, never 0
  StackId place;
  Need need;
  uint8_t unused;
};
constinit std::array<std::atomic<Loss>, 512> losses{};

uint32_t hash_of(Range array) { return os::mix(os::mix(0, array.begin), array.end) | 1U << 31; }
std::atomic<Loss>& loss_of(Range array) { return losses[hash_of(array) % losses.size()]; }

void vote(SiteId site, StackId stack, Access access, unsigned votes) {
  if (!site || !stack) return;
  for (Recording::Touch& touch : recording->sites[site].touches) {
    if (StackId owner = 0; !touch.stack.compare_exchange_strong(owner, stack) && owner != stack) continue;
    touch.votes += votes;
    if (access == Access::write) touch.votes_by_writes += votes;
    return;
  }
}

}  // namespace

LastSites& LastSites::for_new_array() {
  static constinit LastSites unused;
  return recording ? *os::create<LastSites>() : unused;
}

void LastSites::note(Direction direction, Range array, Range pages, size_t deferred_bytes) {
  if (!recording) return;
  const SiteId site = SiteScope::current_site();
  recording->sites[site].deferred_bytes += deferred_bytes;
  const StackId first_write = first_write_.exchange(0);
  is_unwritten_ = true;
  const Loss loss = loss_of(array);
  const bool was_lost = loss.array == hash_of(array);
  if (was_lost) loss_of(array) = Loss{};
  if (direction == Direction::download) return note_download(site, pages, deferred_bytes);
  if (was_lost) {
    recording->sites[site].sent_again_for[static_cast<size_t>(loss.need)] += deferred_bytes;
    recording->sites[site].protection_ended_at = loss.place;
  }
  // The write that made an upload necessary says more than the one after it.
  vote(site, first_write, Access::write, 2);
  note_upload(site, pages, deferred_bytes);
}

void LastSites::note_download(SiteId site, Range pages, size_t deferred_bytes) {
  upload_ = 0;
  uint32_t latest = 0;
  for (Download& earlier : downloads_) {
    latest = std::max<uint32_t>(latest, earlier.number);
    if (pages.contains(earlier.bytes())) earlier.clear();
  }
  Download& download = *std::ranges::min_element(downloads_, {}, [&](const Download& one) {
    return std::pair<bool, uint32_t>(one.site != site, one.number);
  });
  if (download.site.exchange(site) == site)
    pages = pages.hull(download.bytes());
  else
    download.unsent_bytes = 0;
  download.begin = pages.begin;
  download.end = pages.end;
  download.number = latest + 1;
  download.unsent_bytes = std::min(download.unsent_bytes + deferred_bytes, pages.size());
  download.is_untouched = true;
}

void LastSites::note_upload(SiteId site, Range pages, size_t deferred_bytes) {
  upload_ = site;
  for (Download& download : downloads_) {
    const size_t bytes =
        std::min({pages.clip(download.bytes()).size(), download.unsent_bytes.load(), deferred_bytes});
    download.unsent_bytes -= bytes;
    deferred_bytes -= bytes;
    recording->sites[download.site].round_trip_bytes += bytes;
    recording->sites[site].round_trip_bytes += bytes;
  }
}

// The latest that holds the byte, or else the latest of all.
LastSites::Download& LastSites::download_of(Address byte) {
  return *std::ranges::max_element(downloads_, {}, [&](const Download& one) {
    return std::pair<bool, uint32_t>(one.bytes().contains(byte), one.number);
  });
}

// Only a download takes away the right to read.
SiteId LastSites::that_forbade(Address byte, Access access) {
  if (!recording) return 0;
  const SiteId upload = upload_;
  return access == Access::write && upload ? upload : download_of(byte).site.load();
}

Range LastSites::of_one_site(Range bytes) const {
  if (!recording) return bytes;
  for (const Download& download : downloads_)
    for (const Address border : {download.begin.load(), download.end.load()})
      if (border > bytes.begin) bytes.end = std::min(bytes.end, border);
  return bytes;
}

Range LastSites::touched_part(Range bytes) {
  if (!recording) return bytes;
  Range touched;
  for (Range part; !bytes.empty(); bytes.begin = part.end) {
    part = of_one_site(bytes);
    if (!download_of(part.begin).is_untouched) touched = touched.hull(part);
  }
  return touched;
}

bool LastSites::awaits_touch(Address byte, Access access) {
  return recording && (download_of(byte).is_untouched || (access == Access::write && is_unwritten_));
}

void LastSites::note_touch(Address byte, Access access, StackId stack) {
  if (Download& download = download_of(byte); download.is_untouched.exchange(false))
    vote(download.site, stack, access, 2);
  if (access != Access::write || !is_unwritten_.exchange(false)) return;
  first_write_ = stack;
  vote(upload_, stack, access, 1);
}

void LastSites::note_given_up(Range array) {
  const auto [need, place] = FetchFor::current();
  if (recording && need != Need::host && need != Need::unlink)
    loss_of(array) = {hash_of(array), place, need, 0};
}

void LastSites::forget() {
  if (!recording) return;
  for (Download& download : downloads_) download.clear();
  upload_ = first_write_ = 0;
  is_unwritten_ = false;
}

}  // namespace gpuvm
