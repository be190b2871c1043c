// The record that gpuvm_link makes. It is here that src/memory calls back into the linked API.
#pragma once

#include "linked/ordering.h"
#include "linked/replica_copies.h"
#include "linked/uses.h"

namespace gpuvm::linked {

class Record final : public LinkedArray {
  bool upload(Replica& replica, size_t offset, Range host, Pinned pinned) override {
    return upload_in_order(*this, *as_linked(&replica), offset, host, pinned);
  }
  bool download(Replica& source, size_t offset, Range into, Pinned pinned) override {
    return post_copy ? post_copy.download(*this, source, offset, into)
                     : Array::download(source, offset, into, pinned);
  }
  bool copy_later(Replica& source, Replica& target, Range offsets) override {
    return copy_in_order(*this, *as_linked(&source), *as_linked(&target), offsets);
  }
  Fences unfinished_writers(Range part) const override { return producers_of(*this, part).value_or(Fences{}); }
  bool is_read_only() const override { return read_only; }

  void on_lock() override {
    FenceRef::shows_waits = &holder_waits;
    close_fast_path(*this);
  }
  void on_unlock() override { FenceRef::shows_waits = nullptr; }
  void on_fetch_batch(bool begins) override { begins ? post_copy.begin_batch() : post_copy.end_batch(*this); }
  void on_detach(Replica& replica) override {
    fast_path.forget();
    as_linked(&replica)->edges = {};
    as_linked(&replica)->missed_results = {};
  }
  void on_release() override { unwatched = writing; }
  void on_remove() override { static_cast<LinkedState&>(*this) = {}; }
};

}  // namespace gpuvm::linked
