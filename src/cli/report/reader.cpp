#include "cli/report/reader.h"

#include <algorithm>
#include <bit>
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
                  .upload_requested = counter(Counter::upload_requested),
                  .download_requested = counter(Counter::download_requested),
                  .moved = counter(Counter::uploaded) + counter(Counter::downloaded),
                  .deferred = site.deferred_bytes,
                  .round_trip = site.round_trip_bytes,
                  .fetched_for_host = site.downloaded_for[static_cast<size_t>(Need::host)],
                  .fetched_at_exit = site.downloaded_for[static_cast<size_t>(Need::exit)],
                  .call_nanoseconds = time(Work::call),
                  .fault_nanoseconds = time(Work::fault),
                  .bypassed = {}};
  for (size_t reason = 0; reason < site.bypassed_bytes.size(); ++reason)
    if (const uint64_t bytes = site.bypassed_bytes[reason])
      figures.bypassed[static_cast<Bypass>(reason)] = bytes;
  return figures;
}

std::vector<CodeAddress> stack_of(const Recording& recording, const Recording::Site& site) {
  std::vector<CodeAddress> stack;
  for (const Recording::Frame frame : site.stack) {
    if (frame.address == 0) break;
    const bool known = frame.module != 0 && frame.module < recording.modules.size();
    stack.push_back({known ? text_of(recording.modules[frame.module].path) : "", frame.address});
  }
  return stack;
}

}  // namespace

void Figures::add(const Figures& other) {
  for (const auto figure :
       {&Figures::calls, &Figures::faults, &Figures::upload_requested, &Figures::download_requested,
        &Figures::moved, &Figures::deferred, &Figures::round_trip, &Figures::fetched_for_host,
        &Figures::fetched_at_exit, &Figures::call_nanoseconds, &Figures::fault_nanoseconds})
    this->*figure += other.*figure;
  for (const auto& [reason, bytes] : other.bypassed) bypassed[reason] += bytes;
}

std::map<SiteId, RecordedSite> read_sites(const Recording& recording) {
  std::map<SiteId, RecordedSite> sites;
  for (size_t id = 0; id < recording.sites.size(); ++id) {
    const Recording::Site& site = recording.sites[id];
    const Figures figures = figures_of(site);
    if (figures.calls || figures.requested() || figures.moved || figures.faults)
      sites[id] = {text_of(site.call), stack_of(recording, site), figures};
  }
  return sites;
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
    if (work == Work::none || work >= Work::count || end < begin) continue;
    take({work, event.site, event.process, event.thread, begin, end - begin, event.requested, event.moved});
  }
  return counted - kept;
}

}  // namespace gpuvm::cli
