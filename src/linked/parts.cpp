#include "linked/parts.h"

#include "linked/allocator.h"
#include "linked/replica_copies.h"
#include "memory/array_pins.h"
#include "memory/block_pool.h"
#include "memory/publish.h"
#include "os/process.h"
#include "os/settings.h"

namespace gpuvm::linked {
namespace {

using os::page_at;

// Without the guards, a block might come back with a protection that the program has given it.
void consider_pinning(LinkedArray& array, Device& device, Range pages, Move move) {
  if (array.pinnable && guards_are_live && !device.shares_host_memory &&
      is_allocated(Range::of(pages.data(), 1)))
    note_transfer_size(array.bytes.size());
  pin_if_worthwhile(array, device, pages, move);
}

// Sending the whole page would undo the work of the kernel that shares it.
bool send_piece(LinkedArray& array, LinkedReplica& replica, Range piece) {
  if (!lacks(array, replica, piece)) return true;
  to_host(array, page_at(piece.begin), Access::read);
  return array.upload(replica, array.offsets(piece).begin, piece, {});
}

void take_pages(LinkedArray& array, LinkedReplica& replica, Range pages) {
  // Pages that are Device already need no protecting, which keeps a resident array clear of system calls.
  if (array.runs.hull_where(pages, [](Run run) { return run.copies & host_copy; }).empty()) {
    array.runs.assign(pages, replica.bit);
  } else {
    consider_pinning(array, replica.device(), pages, Move::deferred_download);
    const Range to_protect = linked_protectable(array, pages, Access::read);
    written_on(array, replica, pages, to_protect);
    if (to_protect.empty()) return;
  }
  count(Counter::deferred);
}

// If the rest of the page has changed since the replica got it, the two are put together on the host.
void take_piece(LinkedArray& array, LinkedReplica& replica, Range piece) {
  const Range page = page_at(piece.begin);
  if (!lacks(array, replica, page) && linked_protectable(array, page, Access::read) == page &&
      leave_on(array, replica, page))
    return;
  to_host(array, page, Access::write);
  fetch(array, replica, piece);
}

}  // namespace

bool lacks(const LinkedArray& array, const LinkedReplica& replica, Range bytes) {
  return !array.runs.hull_where(bytes, [&](Run run) { return !(run.copies & replica.bit); }).empty();
}

bool is_being_written(const LinkedArray& array, Range bytes) {
  const auto writes = [&](const LinkedReplica::Part& part) {
    return part.writing && part.bytes.overlaps(bytes);
  };
  return array.writing ||
         array.links().find_if([&](const LinkedReplica* one) { return one->parts.find_if(writes); });
}

const LinkedReplica::Part* writer_of(const LinkedArray& array, const LinkedReplica& replica, Range bytes) {
  const auto writes = [&](const LinkedReplica::Part& part) {
    return part.writing && part.bytes.overlaps(bytes);
  };
  for (const LinkedReplica* sharer : array.links())
    if (const LinkedReplica::Part* part =
            sharer->shares_buffer(replica) ? sharer->parts.find_if(writes) : nullptr)
      return part;
  return nullptr;
}

Range linked_protectable(LinkedArray& array, Range pages, Access lost) {
  return settings.policy == Policy::off ? Range{} : protectable(array, pages, lost).pages;
}

bool send_bytes(LinkedArray& array, LinkedReplica& replica, Range bytes) {
  bytes = bytes.clip(array.pages());
  if (!lacks(array, replica, bytes)) return true;
  if (const LinkedReplica::Part* writer = writer_of(array, replica, bytes)) {
    const auto [below, above] = bytes.around(writer->bytes);
    return send_bytes(array, replica, below) && send_bytes(array, replica, above);
  }
  for (const Range page : {page_at(bytes.begin), page_at(bytes.end - 1)})
    if (writer_of(array, replica, page))
      return send_piece(array, replica, bytes.clip(page)) &&
             send_bytes(array, replica, bytes.larger_side_of(page));
  const Range pages = bytes.outer(os::page_size());
  consider_pinning(array, replica.device(), pages, Move::upload);
  return to_device(array, replica, pages, linked_protectable(array, pages, Access::write));
}

void take_bytes(LinkedArray& array, LinkedReplica& replica, Range bytes) {
  for (bytes = bytes.clip(array.pages()); !bytes.empty();) {
    const Range page = page_at(bytes.begin);
    const bool whole = bytes.contains(page);
    const Range next = whole ? bytes.inner(os::page_size()) : bytes.clip(page);
    (whole ? take_pages : take_piece)(array, replica, next);
    bytes.begin = next.end;
  }
}

}  // namespace gpuvm::linked
