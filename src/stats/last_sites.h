#pragma once

#include "os/access.h"
#include "os/range.h"
#include "stats/site_scope.h"

namespace gpuvm {

// The sites of an array's latest transfers, to which its later faults and fetches are charged. Needs no lock,
// and does nothing without a recording.
class LastSites {
 public:
  // Never freed. Without a recording, all arrays share one.
  static LastSites& for_new_array();

  // The present call transfers bytes in these pages of the array, and leaves this many of them to move only if
  // someone needs them.
  void note(Direction direction, Range array, Range pages, size_t deferred_bytes);

  // The host needs a byte that is protected. Only its first use after a transfer, and its first write, count.
  bool awaits_touch(Address byte, Access access);
  void note_touch(Address byte, Access access, StackId stack);

  // A device no longer counts as having the array's bytes, for the reason that this thread fetches for.
  static void note_given_up(Range array);

  void forget();

  SiteId that_forbade(Address byte, Access access);

  // As many of the first bytes as one site has downloaded.
  Range of_one_site(Range bytes) const;

  // Without the downloads at either end that the host has not touched: reading ahead would hide whether it
  // does.
  Range touched_part(Range bytes);

 private:
  // Several lines may each download their own part of one array.
  struct Download {
    std::atomic<SiteId> site;
    std::atomic<bool> is_untouched;
    std::atomic<uint32_t> number;  // the highest is the latest
    std::atomic<Address> begin, end;
    std::atomic<size_t> unsent_bytes;  // that no upload has sent back yet

    Range bytes() const { return {begin, end}; }
    void clear() { site = 0, is_untouched = false, number = 0, begin = end = 0, unsent_bytes = 0; }
  };

  void note_download(SiteId site, Range pages, size_t deferred_bytes);
  void note_upload(SiteId site, Range pages, size_t deferred_bytes);
  Download& download_of(Address byte);

  std::array<Download, 4> downloads_{};
  std::atomic<SiteId> upload_ = 0;  // if the last transfer was one
  std::atomic<bool> is_unwritten_ = false;
  std::atomic<StackId> first_write_ = 0;  // since the last transfer
};

}  // namespace gpuvm
