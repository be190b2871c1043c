// The state of an array's pages, as runs of pages with the same valid copies. An array in one state costs the
// same whatever its size, and each run is at most one mapping.
#pragma once

#include <atomic>
#include <iterator>

#include "os/access.h"
#include "os/pages.h"
#include "os/vector.h"

namespace gpuvm {

// Who holds the right bytes: a bit for each replica, and these two.
using Copies = uint64_t;
inline constexpr Copies host_copy = Copies{1} << 63;
inline constexpr Copies clean_copy = Copies{1} << 62;  // a buffer of the program's; never a source
inline constexpr Copies replica_copies = clean_copy - 1;

// Host: read-write. Shared: read-only. Device: no access.
constexpr os::Protection protection_of(Copies copies) {
  if (copies == host_copy) return os::Protection::read_write;
  return copies & host_copy ? os::Protection::read : os::Protection::none;
}

constexpr os::Protection protection_for(Access access) {
  return access == Access::write ? os::Protection::read_write : os::Protection::read;
}

struct Run {
  Range pages;
  Copies copies;

  os::Protection protection() const { return protection_of(copies); }
};

class Runs {
 public:
  // Visits the runs in a range, clipped to it. The loop may assign to the run that it is at.
  class Walk {
   public:
    Walk(const Runs& runs, Range rest) : runs_(runs), rest_(rest) { load(); }
    Walk begin() const { return *this; }
    std::default_sentinel_t end() const { return {}; }
    bool operator==(std::default_sentinel_t) const { return rest_.empty(); }
    Run operator*() const { return run_; }
    void operator++() {
      rest_.begin = run_.pages.end;
      load();
    }

   private:
    void load();
    const Runs& runs_;
    Range rest_;
    Run run_{};
  };

  // Starts again with all pages in the Host state.
  void reset(Range pages);

  Range pages() const { return {begin_, entries_.empty() ? begin_ : entries_.back().end}; }
  Run at(Address page) const;
  Walk in(Range part) const { return {*this, part.clip(pages())}; }
  void assign(Range part, Copies copies);

  // The hull of the pages in `part` whose run matches; empty if none does.
  template <class Predicate>
  Range hull_where(Range part, Predicate matches) const {
    Range hull;
    for (const Run run : in(part))
      if (matches(run)) hull = hull.hull(run.pages);
    return hull;
  }

  // Pages around this one that all allow at least `least`; empty if it does not.
  Range open_around(Address page, os::Protection least) const;

  bool all_host() const {
    return entries_.empty() || (entries_.size() == 1 && entries_[0].copies == host_copy);
  }

  // How many mappings the protection of all arrays may have added to the process.
  static size_t total_mappings() { return total_mappings_; }

 private:
  struct Entry {
    Address end;
    Copies copies;
  };

  size_t index_of(Address page) const;
  size_t split_at(Address page);
  size_t mappings() const { return all_host() ? 0 : entries_.size() + 1; }
  bool invariant() const;

  static inline constinit std::atomic<size_t> total_mappings_ = 0;
  Address begin_ = 0;
  os::Vector<Entry> entries_;
};

}  // namespace gpuvm
