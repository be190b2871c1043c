#include "engine/policy.h"

#include "os/settings.h"
#include "stats/counters.h"

namespace gpuvm::engine {
namespace {

constexpr unsigned deferrals_before_review = 3;

// How new arrays from one place have fared.
struct Site {
  uint64_t key;
  uint16_t back_off;  // arrays to treat directly before the next trial
  uint8_t failures;
};

constinit os::Mutex mutex(os::Rank::policy);
constinit std::array<Site, 256> sites{};
constinit std::atomic<bool> any_discrete_device = false;

// The smallest copy that could gain from being deferred, on a device of this kind.
constexpr size_t smallest_worthwhile(bool shares_host_memory) {
  return shares_host_memory ? 4 * MiB : 256 * KiB;
}

// Threads, queues and staging take some milliseconds to set up, which a few middling copies never win back.
bool repays_set_up(const Copy& copy, const Device& device) {
  const size_t enough_bytes = device.shares_host_memory ? 64 * MiB : 32 * MiB;
  constexpr size_t enough_copies = 6;
  static constinit std::atomic<size_t> seen = 0;
  if (seen >= enough_bytes) return true;
  // The driver takes this much longer to fill pages that nobody has touched.
  constexpr size_t price_of_faults = 6;
  const bool is_fresh =
      !device.shares_host_memory && !copy.is_upload() && os::resident(copy.host.span()) == os::Resident::none;
  const size_t weight = copy.host.payload() * (is_fresh ? price_of_faults : 1);
  seen += std::max(weight, enough_bytes / enough_copies + 1);
  return weight >= enough_bytes;
}

Site& site_for(uint64_t key) {
  Site& site = sites[(key * 0x9e37'79b9'7f4a'7c15) >> 56];
  if (site.key != key) site = {key, 0, 0};
  return site;
}

bool site_defers(uint64_t key) {
  const os::Locked locked(mutex);
  Site& site = site_for(key);
  if (site.back_off == 0) return true;
  --site.back_off;
  return false;
}

// 8, 32, 128, 512: trials cost ever less of the whole, yet a program that changes its ways is noticed.
uint16_t next_back_off(uint8_t& failures) {
  failures = std::min(failures + 1, 4);
  return 2 << (2 * failures);
}

void note_start(uint64_t key, bool paid) {
  const os::Locked locked(mutex);
  Site& site = site_for(key);
  if (paid)
    site = {key, 0, 0};
  else if (site.failures == 0)
    site.failures = 1;  // one loss may be a result that the program was sure to read
  else
    site.back_off = next_back_off(site.failures);
}

bool pays(uint64_t earned, uint64_t spent) { return spent <= earned / 4 * 3; }

}  // namespace

void note_device(bool shares_host_memory) {
  if (shares_host_memory)
    count(Counter::shared_memory_devices);
  else
    any_discrete_device = true;
}

bool has_discrete_device() { return any_discrete_device; }

std::optional<Bypass> bypass_by_size(size_t payload) {
  const Policy policy = settings.policy;
  if (policy == Policy::off) return Bypass::policy_off;
  if (payload < (policy == Policy::lazy ? 64 * KiB : smallest_worthwhile(!any_discrete_device)))
    return Bypass::small;
  return {};
}

std::optional<Bypass> bypass_by_device(const Copy& copy, const Device& device) {
  if (settings.policy != Policy::automatic) return {};
  const size_t payload = copy.host.payload();
  if (payload < smallest_worthwhile(device.shares_host_memory)) return Bypass::small;
  // Such a device gains only by copies that are dropped, as only those into a buffer that exists can be.
  if (device.shares_host_memory && (!copy.linear || copy.creates_buffer)) return Bypass::does_not_pay;
  return repays_set_up(copy, device) ? std::nullopt : std::optional(Bypass::warming_up);
}

// From this size on, several threads copying through pinned memory beat the driver by more than the way through
// a shadow costs. The driver is slow to fill a new buffer of any size.
bool is_worth_staging(const Copy& copy) {
  constexpr size_t smallest_staged = 8 * MiB, shortest_row = 256;
  return (copy.creates_buffer || copy.host.payload() >= smallest_staged) &&
         (copy.host.is_dense() || copy.host.row_bytes >= shortest_row);
}

Range pages_to_defer(Treatment treatment, Range pages) {
  const size_t bytes = align_up(std::max(pages.size() / 16, 2 * MiB), 64 * KiB);
  if (treatment != Treatment::sample || bytes >= pages.size()) return pages;
  const Address begin = align_down(pages.begin + (pages.size() - bytes) / 2, 64 * KiB);
  return Range{begin, begin + bytes}.clip(pages);
}

Treatment AdaptivePolicy::choose(const Copy& copy, const Device& device, Costs& costs) {
  if (settings.policy != Policy::automatic) return Treatment::lazy;
  spend(costs);
  shares_host_memory_ = device.shares_host_memory;
  if (!site_) {
    site_ = (address_of(copy.caller) * 31 + 2 * (2 * copy.host.span().size() + copy.is_upload())) | 1;
    // Where a copy on the device costs as much as a transfer, only an array that comes back can gain.
    back_off_ = shares_host_memory_ ? 1 : 2;
    if (!shares_host_memory_ && site_defers(site_)) treatment_ = Treatment::lazy;
  }
  review(copy.direction);
  return treatment_;
}

void AdaptivePolicy::spend(Costs& costs) {
  spent_ += costs.moved_bytes + costs.faults * (shares_host_memory_ ? 256 * KiB : 512 * KiB);
  costs = {};
}

void AdaptivePolicy::review(Direction next) {
  if (treatment_ == Treatment::direct) {
    if (back_off_ > 0)
      --back_off_;
    else if (!shares_host_memory_ || next == Direction::upload)  // only an upload's copy can be dropped
      restart(Treatment::sample);
    return;
  }
  // An upload that followed another copy has shown a gain already, if there is one.
  const bool gain_shown = last_was_upload_ && deferrals_ > 1 && pays(earned_, spent_);
  // And an array that only ever goes one way has shown a loss, if all of it moved twice.
  const bool loss_shown = deferrals_ > 1 && !has_turned_ && spent_ >= earned_;
  if (deferrals_ < deferrals_before_review && !gain_shown && !loss_shown) return;
  if (!pays(earned_, spent_)) {
    back_off_ = next_back_off(failures_);
    restart(Treatment::direct);
  } else if (treatment_ == Treatment::sample) {
    restart(Treatment::lazy);
  } else {
    // Old results fade, but one dear step among cheap ones changes nothing.
    earned_ -= earned_ / 8;
    spent_ -= spent_ / 8;
  }
}

void AdaptivePolicy::restart(Treatment treatment) {
  tell_site();
  treatment_ = treatment;
  earned_ = spent_ = deferrals_ = 0;
}

void AdaptivePolicy::note_device_copy(size_t bytes) {
  if (shares_host_memory_) spent_ += bytes;
}

void AdaptivePolicy::note_deferred(Direction direction, size_t bytes, Costs& costs) {
  spend(costs);
  // A first upload has to be made under any treatment.
  if (deferrals_ == 0 && direction == Direction::upload)
    spent_ = 0;
  else
    earned_ += bytes;
  has_turned_ |= deferrals_ > 0 && last_was_upload_ != (direction == Direction::upload);
  if (deferrals_ < deferrals_before_review) ++deferrals_;
  last_was_upload_ = direction == Direction::upload;
}

void AdaptivePolicy::end(Costs& costs) {
  spend(costs);
  tell_site();
}

void AdaptivePolicy::warn_site(const Costs& costs) {
  if (has_warned_site_ || has_told_site_ || treatment_ != Treatment::lazy || earned_ == 0 ||
      pays(earned_, spent_ + costs.moved_bytes))
    return;
  has_warned_site_ = true;
  note_start(site_, false);
}

// Only how the array started says anything about the next one from there.
void AdaptivePolicy::tell_site() {
  if (std::exchange(has_told_site_, true) || treatment_ != Treatment::lazy || deferrals_ == 0) return;
  if (const bool paid = earned_ && pays(earned_, spent_); paid || !has_warned_site_) note_start(site_, paid);
}

}  // namespace gpuvm::engine
