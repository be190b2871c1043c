#include "engine/policy.h"

namespace gpuvm {
namespace {

constexpr unsigned bets_before_review = 3;

// How new arrays from one place have fared.
struct Site {
  uint64_t key;
  uint16_t rest;  // arrays to treat eagerly before the next trial
  uint8_t failures;
};

constinit os::Mutex mutex(os::Rank::habits);
constinit std::array<Site, 256> sites{};

Site& site_for(uint64_t key) {
  Site& site = sites[(key * 0x9e37'79b9'7f4a'7c15) >> 56];
  if (site.key != key) site = {key, 0, 0};
  return site;
}

// 8, 32, 128, 512: trials cost ever less of the whole, yet a program that changes its ways is noticed.
uint16_t back_off(uint8_t& failures) {
  failures = std::min(failures + 1, 4);
  return 2 << (2 * failures);
}

bool pays(uint64_t earned, uint64_t spent) { return spent <= earned / 4 * 3; }

bool site_bets(uint64_t key) {
  const os::Locked locked(mutex);
  Site& site = site_for(key);
  if (site.rest == 0) return true;
  --site.rest;
  return false;
}

}  // namespace

Range sample_of(Range pages) {
  const size_t bytes = align_up(std::max(pages.size() / 16, 2 * MiB), 64 * KiB);
  if (bytes >= pages.size()) return pages;
  const Address begin = align_down(pages.begin + (pages.size() - bytes) / 2, 64 * KiB);
  return Range{begin, begin + bytes}.clip(pages);
}

Treatment Habit::treat(const Device& device, uint64_t site, Direction direction) {
  shares_host_memory_ = device.shares_host_memory;
  if (!site_) {
    site_ = site | 1;
    // Where a copy on the device costs as much as a transfer, only an array that comes back can gain.
    rest_ = shares_host_memory_ ? 1 : 2;
    if (!shares_host_memory_ && site_bets(site_)) treatment_ = Treatment::lazy;
  }
  review(direction);
  return treatment_;
}

void Habit::review(Direction next) {
  if (treatment_ == Treatment::eager) {
    if (rest_ > 0)
      --rest_;
    else if (!shares_host_memory_ || next == Direction::upload)  // only an upload's copy can be dropped
      restart(Treatment::sample);
    return;
  }
  // An upload that followed another transfer has shown a gain already, if there is one.
  const bool gain_shown = last_was_upload_ && bets_ > 1 && pays(earned_, spent_);
  if (bets_ < bets_before_review && !gain_shown) return;
  if (!pays(earned_, spent_)) {
    rest_ = back_off(failures_);
    restart(Treatment::eager);
  } else if (treatment_ == Treatment::sample) {
    restart(Treatment::lazy);
  } else {
    // Old results fade, but one dear step among cheap ones changes nothing.
    earned_ -= earned_ / 8;
    spent_ -= spent_ / 8;
  }
}

void Habit::restart(Treatment treatment) {
  end();
  treatment_ = treatment;
  earned_ = spent_ = bets_ = 0;
}

void Habit::deferred(Direction direction, size_t bytes) {
  // A first upload has to be made, whatever the habit.
  if (bets_ == 0 && direction == Direction::upload)
    spent_ = 0;
  else
    earned_ += bytes;
  if (bets_ < bets_before_review) ++bets_;
  last_was_upload_ = direction == Direction::upload;
}

void Habit::spend_fault() { spent_ += shares_host_memory_ ? 256 * KiB : 512 * KiB; }

void Habit::end() {
  if (!std::exchange(first_impression_, false) || treatment_ != Treatment::lazy || bets_ == 0) return;
  const os::Locked locked(mutex);
  Site& site = site_for(site_);
  if (earned_ && pays(earned_, spent_))
    site.failures = 0;
  else if (site.failures == 0)
    site.failures = 1;  // one loss may be a result that the program was sure to read
  else
    site.rest = back_off(site.failures);
}

}  // namespace gpuvm
