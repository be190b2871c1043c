#include "memory/read_ahead.h"

#include <bit>
#include <cstdlib>
#include <utility>

namespace gpuvm {
namespace {

constexpr size_t max_gap = 4 * block_bytes;  // a scan may skip this much and still have all of it fetched
constexpr size_t max_scans = 16;
constexpr size_t max_window = 128 * MiB;
constexpr size_t max_piece = 16 * MiB;   // bounds how long another thread waits for the array
constexpr size_t fault_price = 1 * MiB;  // a fault takes about as long as moving this much in bulk

// The open pages that a scan has left behind it, if they end near the block. The runs remember every thread's
// scan, so nothing else has to.
Range trail(const Runs& runs, Range block, Access access, bool backward) {
  const Range near = backward ? Range{block.end, block.end + max_gap + 1}
                              : Range{block.begin - std::min(block.begin, max_gap + 1), block.begin};
  const os::Protection least = protection_for(access);
  const Range open = runs.hull_where(near, [&](Run run) { return run.protection() >= least; });
  if (open.empty()) return {};
  return runs.open_around(backward ? open.begin : open.end - 1, least);
}

Range beyond(Range block, size_t bytes, bool backward) {
  return backward ? Range{block.begin - std::min(block.begin, bytes), block.begin}
                  : Range{block.end, block.end + bytes};
}

// Two equal long steps in a row predict more.
ReadAhead follow_stride(FaultHistory& history, Range pages, Address address) {
  const auto step = static_cast<ptrdiff_t>(address - history.last);
  const bool again = static_cast<size_t>(std::abs(step - history.stride)) <= os::page_size();
  history.strides_seen = again ? history.strides_seen + 1 : 0;
  history.last = address;
  history.stride = step;
  const size_t stride = std::abs(step);
  if (history.strides_seen < 2 || stride <= max_gap) return {};
  const size_t span = stride * std::min(size_t{2} * history.strides_seen, size_t{256});
  history.strides_seen += span / stride;
  history.last = step < 0 ? address - span : address + span;
  const Range targets = step < 0 ? Range{address - std::min(address, span), address - stride + 1}
                                 : Range{address + stride, address + span + 1};
  return {targets.clip(pages), step < 0, 1, stride};
}

// Once scattered touches have cost as much as the whole array would, blocks grow.
size_t stray_block(FaultHistory& history, size_t array_bytes) {
  const size_t allowed = std::max<size_t>(array_bytes / fault_price, 32);
  const size_t excess = ++history.strays > allowed ? history.strays - allowed : 0;
  return block_bytes << std::min<size_t>(excess / 2, 8);
}

}  // namespace

Range ReadAhead::next() {
  if (rest_.empty()) return {};
  // Large pieces end on multiples of their size, where Linux can move whole page tables.
  const size_t unit = std::min(piece_, os::huge_page_size);
  const Range piece =
      rest_.clip(backward_ ? Range{align_up(rest_.end - std::min(rest_.end, piece_), unit), rest_.end}
                           : Range{rest_.begin, align_down(rest_.begin + piece_, unit)});
  const size_t step = std::min(stride_ ? stride_ : piece.size(), rest_.size());
  if (backward_)
    rest_.end -= step;
  else
    rest_.begin += step;
  if (!stride_) piece_ = std::min(2 * piece_, max_piece);
  return piece.outer(block_bytes);
}

bool Scans::add(ReadAhead plan, Access access) {
  if (plan.is_over()) return false;
  // A scan that has caught up with its old plan has no more use for that.
  Scan* place = scans_.find_if(
      [&](const Scan& scan) { return scan.access == access && scan.plan.rest().overlaps(plan.rest()); });
  if (!place && scans_.size() < max_scans) place = &scans_.push_back({});
  if (!place)
    place = std::ranges::min_element(scans_, {}, [](const Scan& scan) { return scan.plan.rest().size(); });
  *place = {plan, access};
  return !std::exchange(has_reader_, true);
}

Scans::Piece Scans::next() {
  if (scans_.empty()) {
    has_reader_ = false;
    return {};
  }
  Scan& scan = scans_[turn_++ % scans_.size()];
  const Piece piece{scan.plan.next(), scan.access};
  if (scan.plan.is_over()) scans_.erase(&scan);
  return piece;
}

FaultPlan plan_fault(const Runs& runs, FaultHistory& history, Range needed, Access access) {
  const Range block = needed.outer(block_bytes);
  const Range below = trail(runs, block, access, false);
  const Range above = trail(runs, block, access, true);
  const bool backward = above.size() > below.size();
  const Range behind = backward ? above : below;
  // Pages that were open before the first fault are no sign of a scan.
  if (behind.empty() || history.strays == 0)
    return {needed.outer(stray_block(history, runs.pages().size())),
            follow_stride(history, runs.pages(), needed.begin)};

  const size_t window =
      align_up(std::min(behind.size() + std::min(behind.size(), 8 * MiB), max_window), block_bytes);
  const size_t first_piece = std::bit_floor(std::clamp(window / 8, 2 * block_bytes, 4 * MiB));
  const Range gap = backward ? Range{block.end, behind.begin} : Range{behind.end, block.begin};
  const Range reached = block.hull(gap).outer(block_bytes);
  ReadAhead later{beyond(reached, window, backward).clip(runs.pages()), backward, first_piece};
  // The scan waits for the first piece. When cores are scarce it would else outrun the worker, a block a fault.
  const Range first = later.next();
  return {reached.hull(first), later};
}

}  // namespace gpuvm
