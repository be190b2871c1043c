#pragma once

#include "os/access.h"
#include "stats/site_scope.h"

namespace gpuvm {

// The sites of an array's latest transfers, to which its later faults and fetches are charged. Needs no lock.
class LastSites {
 public:
  // The present call transfers the array, and leaves this many bytes to move only if someone needs them.
  void note(Direction direction, size_t deferred_bytes) {
    if (!recording) return;
    const SiteId site = SiteScope::current_site();
    const SiteId previous = last_.exchange(site);
    recording->sites[site].deferred_bytes += deferred_bytes;
    if (direction == Direction::download) {
      last_download_ = site;
    } else if (previous != 0 && previous == last_download_) {
      recording->sites[previous].round_trip_bytes += deferred_bytes;
      recording->sites[site].round_trip_bytes += deferred_bytes;
    }
  }

  void forget() { last_ = last_download_ = 0; }

  // Only a download takes away the right to read.
  SiteId that_forbade(Access access) const { return access == Access::read ? last_download_ : last_; }

 private:
  std::atomic<SiteId> last_ = 0, last_download_ = 0;
};

}  // namespace gpuvm
