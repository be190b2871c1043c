#include "memory/runs.h"

#include "os/message.h"

namespace gpuvm {

void Runs::Walk::load() {
  if (rest_.empty()) return;
  run_ = runs_.at(rest_.begin);
  run_.pages = run_.pages.clip(rest_);
}

void Runs::reset(Range pages) {
  total_mappings_ -= mappings();
  entries_ = {};
  begin_ = pages.begin;
  if (!pages.empty()) entries_.push_back({pages.end, host_copy});
}

size_t Runs::index_of(Address page) const {
  const auto ends_before = [&](const Entry& entry) { return entry.end <= page; };
  return std::partition_point(entries_.begin(), entries_.end(), ends_before) - entries_.begin();
}

Run Runs::at(Address page) const {
  const size_t index = index_of(page);
  return {{index ? entries_[index - 1].end : begin_, entries_[index].end}, entries_[index].copies};
}

// Returns the index of the run that now starts at the page.
size_t Runs::split_at(Address page) {
  const size_t index = index_of(page);
  if (index == entries_.size() || at(page).pages.begin == page) return index;
  entries_.insert(index, {page, entries_[index].copies});
  return index + 1;
}

void Runs::assign(Range part, Copies copies) {
  if (part.empty()) return;
  const size_t mappings_before = mappings();
  size_t first = split_at(part.begin);
  size_t last = split_at(part.end) - 1;
  if (first > 0 && entries_[first - 1].copies == copies) --first;
  if (last + 1 < entries_.size() && entries_[last + 1].copies == copies) ++last;
  entries_[last].copies = copies;
  entries_.erase(&entries_[first], &entries_[last]);
  total_mappings_ += mappings() - mappings_before;
  if (os::checks_enabled) os::check(invariant(), "runs are ordered, merged and never without a copy");
}

Range Runs::open_around(Address page, os::Protection least) const {
  constexpr size_t reach = 32;  // in runs, so that a fault costs the same however cut up the array is
  const auto is_open = [&](size_t index) { return protection_of(entries_[index].copies) >= least; };
  const size_t middle = index_of(page);
  if (!pages().contains(page) || !is_open(middle)) return {};
  size_t first = middle;
  size_t last = middle;
  while (first > 0 && middle - first < reach && is_open(first - 1)) --first;
  while (last + 1 < entries_.size() && last - middle < reach && is_open(last + 1)) ++last;
  return {first ? entries_[first - 1].end : begin_, entries_[last].end};
}

bool Runs::invariant() const {
  Entry previous{begin_, 0};
  for (const Entry& entry : entries_) {
    if (entry.end <= previous.end || entry.copies == previous.copies || !(entry.copies & ~clean_copy))
      return false;
    previous = entry;
  }
  return true;
}

}  // namespace gpuvm
