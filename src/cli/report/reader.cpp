#include "cli/report/reader.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>

namespace gpuvm::cli {
namespace {

template <size_t size>
std::string text_of(const std::array<char, size>& letters) {
  return {letters.data(), strnlen(letters.data(), size)};
}

Figures figures_of(const Recording::Site& site) {
  const auto counter = [&](Counter which) { return site.counters[static_cast<size_t>(which)].load(); };
  const auto time = [&](Work which) { return site.nanoseconds[static_cast<size_t>(which)].load(); };
  Figures figures{.calls = counter(Counter::transfers),
                  .faults = counter(Counter::faults),
                  .maps = counter(Counter::maps),
                  .mapped = counter(Counter::mapped),
                  .upload_requested = counter(Counter::upload_requested),
                  .download_requested = counter(Counter::download_requested),
                  .moved = counter(Counter::uploaded) + counter(Counter::downloaded),
                  .deferred = site.deferred_bytes,
                  .round_trip = site.round_trip_bytes,
                  .direct = counter(Counter::direct),
                  .pinned = counter(Counter::pinned_moved),
                  .device_copied = counter(Counter::device_copied),
                  .into_fresh_pages = counter(Counter::into_fresh_pages),
                  .in_background = counter(Counter::in_background),
                  .call_nanoseconds = time(Work::call),
                  .fault_nanoseconds = time(Work::fault),
                  .wait_nanoseconds = time(Work::wait),
                  .held_up_nanoseconds = site.held_up_nanoseconds,
                  .calls_behind_kernels = site.calls_behind_kernels,
                  .nanoseconds_behind_kernels = site.nanoseconds_behind_kernels,
                  .bypassed = bytes_by<Bypass>(site.bypassed_bytes),
                  .fetched = bytes_by<Need>(site.fetched_for),
                  .sent_again = bytes_by<Need>(site.sent_again_for),
                  .touches = {},
                  .touches_by_writes = {},
                  .protection_ended_at = site.protection_ended_at};
  for (const Recording::Touch& touch : site.touches)
    if (const StackId stack = touch.stack)
      figures.touches[stack] += touch.votes, figures.touches_by_writes[stack] += touch.votes_by_writes;
  return figures;
}

std::string path_of(const Recording& recording, uint32_t module) {
  return module != 0 && module < recording.modules.size() ? text_of(recording.modules[module].path) : "";
}

}  // namespace

void Figures::add(const Figures& other) {
  for (const auto figure : {&Figures::calls,
                            &Figures::faults,
                            &Figures::maps,
                            &Figures::mapped,
                            &Figures::upload_requested,
                            &Figures::download_requested,
                            &Figures::moved,
                            &Figures::deferred,
                            &Figures::round_trip,
                            &Figures::direct,
                            &Figures::pinned,
                            &Figures::device_copied,
                            &Figures::into_fresh_pages,
                            &Figures::in_background,
                            &Figures::call_nanoseconds,
                            &Figures::fault_nanoseconds,
                            &Figures::wait_nanoseconds,
                            &Figures::held_up_nanoseconds,
                            &Figures::calls_behind_kernels,
                            &Figures::nanoseconds_behind_kernels})
    this->*figure += other.*figure;
  const auto add_all = [](auto& sums, const auto& more) {
    for (const auto& [key, amount] : more) sums[key] += amount;
  };
  add_all(bypassed, other.bypassed);
  add_all(fetched, other.fetched);
  add_all(sent_again, other.sent_again);
  add_all(touches, other.touches);
  add_all(touches_by_writes, other.touches_by_writes);
  if (other.protection_ended_at) protection_ended_at = other.protection_ended_at;
}

std::map<SiteId, RecordedSite> read_sites(const Recording& recording) {
  std::map<SiteId, RecordedSite> sites;
  for (size_t id = 0; id < recording.sites.size(); ++id) {
    const Recording::Site& site = recording.sites[id];
    const Figures figures = figures_of(site);
    if (figures.calls || figures.requested() || figures.moved || figures.faults || figures.maps)
      sites[id] = {text_of(site.call), site.stack, figures};
  }
  return sites;
}

RecordedStack read_stack(const Recording& recording, StackId id) {
  RecordedStack stack;
  if (id >= recording.stacks.size()) return stack;
  const Recording::Frames frames = recording.stacks[id].frames;
  stack.is_main_threads = frames.is_main_threads;
  for (const auto [module, address] : frames.native) {
    if (address == 0) break;
    stack.native.push_back({path_of(recording, module), address});
  }
  for (const auto [index, line] : frames.script) {
    if (line == 0 || line > INT_MAX || index >= recording.functions.size()) break;
    const Recording::ScriptFunction& function = recording.functions[index];
    stack.script.push_back(
        {path_of(recording, function.module), text_of(function.name), static_cast<int>(line)});
  }
  return stack;
}

Timeline read_timeline(const Recording& recording, uint64_t run_nanoseconds) {
  const size_t scale = std::bit_width(run_nanoseconds >> (Recording::first_slice_bits + Recording::level_bits));
  const size_t last = run_nanoseconds >> (Recording::first_slice_bits + scale);
  const std::vector<uint64_t> zeros(last + 1);
  Timeline timeline{uint64_t{1} << (Recording::first_slice_bits + scale), zeros, zeros, zeros};
  for (size_t level = 0; level < recording.timeline.size(); ++level) {
    for (size_t index = 0; index < recording.timeline[level].size(); ++index) {
      const Recording::Slice& slice = recording.timeline[level][index];
      const size_t slot = level > scale ? last : std::min(last, index >> (scale - level));
      timeline.requested[slot] += slice.requested;
      timeline.moved[slot] += slice.moved;
      timeline.faults[slot] += slice.faults;
    }
  }
  return timeline;
}

uint64_t read_events(const Recording& recording, const std::function<void(const RecordedEvent&)>& take) {
  const uint64_t counted = recording.event_count;
  const uint64_t kept = std::min<uint64_t>(counted, recording.events.size());
  for (uint64_t index = 0; index < kept; ++index) {
    const Recording::Event& event = recording.events[index];
    const Work work = event.work;
    const uint64_t begin = event.begin, end = event.end;
    if (work == Work::none || work > Work::fetch || end < begin) continue;
    take({work, event.site, event.process, event.thread, begin, end - begin, event.requested, event.moved});
  }
  return counted - kept;
}

}  // namespace gpuvm::cli
