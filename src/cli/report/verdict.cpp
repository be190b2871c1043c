#include "cli/report/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "os/range.h"
#include "os/settings.h"
#include "stats/reasons.h"

namespace gpuvm::cli {
namespace {

constexpr double mostly = 0.75;
constexpr const char* leave_alone = "Nothing to change: gpuvm moves only what is used.";

// For bytes that are not empty.
template <class Reason>
std::pair<Reason, uint64_t> commonest(const BytesBy<Reason>& bytes) {
  return *std::ranges::max_element(bytes, {}, &BytesBy<Reason>::value_type::second);
}

const char* advice_on(Bypass reason, const Figures& site) {
  constexpr const char* try_lazy = "Run with --policy lazy to see whether it is needed.";
  switch (reason) {
    case Bypass::small:
      if (settings.policy == Policy::automatic && site.requested() / 64 / KiB >= site.calls) return try_lazy;
      return "If these add up, gather them into fewer, larger transfers.";
    case Bypass::policy_off:
    case Bypass::warming_up:
    case Bypass::does_not_pay:
    case Bypass::kernels_reach_memory: return try_lazy;
    case Bypass::own_pinned:
      return "It is as fast as a copy gets. To see whether it is needed, use an ordinary array.";
    case Bypass::mapped_file:
    case Bypass::stack: return "To see whether it is needed, use an ordinary array.";
    case Bypass::no_device_memory: return "Leave more room on the device, or raise --device-budget.";
    case Bypass::forked_child: return "Start workers with spawn or forkserver, or before using the GPU.";
    case Bypass::stepped_down: return "Remove what made gpuvm stop, and run again.";
    default: return "gpuvm cannot tell whether it is needed.";
  }
}

Verdict passed_through(const Figures& site) {
  // What gpuvm moved itself, but at once, has no reason on record: that is the automatic policy's choice.
  Bypass reason = Bypass::does_not_pay;
  if (!site.bypassed.empty() && commonest(site.bypassed).second > (site.requested() - site.deferred) / 8)
    reason = commonest(site.bypassed).first;
  return {"passed through", fmt::format("Not deferred: {}.", describe(reason)), advice_on(reason, site)};
}

const char* advice_on(Need ended_by) {
  switch (ended_by) {
    case Need::fork:
      return "Fork before using the GPU, or start processes with spawn, forkserver or posix_spawn.";
    case Need::callback:
      return "A callback may touch any array. Wait for events instead, where the code is yours.";
    case Need::eviction: return "Leave more room on the device, or raise --device-budget.";
    case Need::idle: return "Run with --policy lazy, which writes no result back unasked.";
    case Need::unlink: return "If nobody reads the result, call gpuvm_discard first.";
    default: return "gpuvm cannot tell whether it is needed.";
  }
}

std::string in_words(double share) {
  return share == 0 ? "None" : share < 0.01 ? "Under 1%" : fmt::format("{:.0f}%", share * 100);
}

bool is_round_trip(const Figures& site) { return site.round_trip > site.deferred / 2; }

std::string cause_in_words(Need need, const Circumstances& circumstances) {
  const bool has_place =
      (need == Need::fork || need == Need::eviction) && !circumstances.protection_ended_at.empty();
  return describe(need) + (has_place ? " at " + circumstances.protection_ended_at : "");
}

std::string advice_on_needed_upload(const Figures& site, const Circumstances& circumstances) {
  if (site.calls == 1) return "Nothing to change: the device has to get it once.";
  if (circumstances.first_touch.empty())
    return "Each is a new array. If the host only copies or converts data that the device has, do that there.";
  return "The host writes it at " + circumstances.first_touch +
         ". If that is needless, or can run on the device, this upload can go.";
}

Verdict judge_upload(const Figures& site, const Circumstances& circumstances) {
  // Only the deferred bytes tell what the program uses. The rest, such as partial pages, moved regardless.
  const uint64_t sent = excess(site.moved, excess(site.requested(), site.deferred));
  const double share = share_of(sent, site.deferred);
  if (share > mostly && total(site.sent_again) > sent / 4) {
    const Need cause = commonest(site.sent_again).first;
    return {"sent again",
            fmt::format("The device had this array until {} ended its protection, so gpuvm cannot tell if it "
                        "had changed.",
                        cause_in_words(cause, circumstances)),
            cause == Need::idle ? "Keep it in a device buffer between uses." : advice_on(cause)};
  }
  const std::string figure = in_words(share) + " of it was new to the device" +
                             (circumstances.first_touch.empty() ? "." : ", counting a block for each write.");
  if (share > mostly) return {"needed", figure, advice_on_needed_upload(site, circumstances)};
  if (circumstances.is_linked) return {"resident", figure, leave_alone};
  if (is_round_trip(site))
    return {"round trip", "It sends back a download. " + figure, "Keep the data on the device.", 1 - share};
  return {
      "uploaded unchanged", figure,
      "Upload it once, to a buffer of its own. If a kernel writes there, restore it by a copy on the device.",
      1 - share};
}

std::string advice_on_needed_download(const Circumstances& circumstances) {
  const std::string where =
      circumstances.first_touch.empty() ? " soon after" : " at " + circumstances.first_touch;
  return (circumstances.first_touch_writes
              ? "The host first writes it" + where + ". If that overwrites it all"
              : "The host first reads it" + where + ". If that only copies or converts it") +
         ", or can run on the device, this download can go.";
}

Verdict never_read(const Figures& site, const Circumstances& circumstances, double waste) {
  Verdict verdict{"never read by the host", "The result was overwritten, freed or left alone.",
                  "Drop this download.", waste};
  if (const BytesBy<Need> early = early_part(site.fetched); !early.empty()) {
    verdict.explanation = fmt::format(
        "{} of it was fetched when protection ended, because of {}, and may have been read after that.",
        in_words(share_of(total(early), site.deferred)), cause_in_words(commonest(early).first, circumstances));
    verdict.advice = "Download only the results that the host reads.";
  } else if (site.deferred < site.requested()) {
    verdict.explanation += " But gpuvm cannot see reads of its first and last elements.";
    verdict.advice = "Drop this download, or fetch only those elements if the host reads them.";
  }
  return verdict;
}

Verdict judge_download(const Figures& site, const Circumstances& circumstances) {
  const BytesBy<Need> early = early_part(site.fetched);
  const uint64_t unwatched = total(early);
  if (unwatched > site.deferred / 2) {
    const Need cause = commonest(early).first;
    return {"fetched early",
            fmt::format(
                "It was fetched because of {}, before the host touched it, so gpuvm cannot tell if it is used.",
                cause_in_words(cause, circumstances)),
            advice_on(cause)};
  }
  const auto for_host = site.fetched.find(Need::host);
  const double share =
      share_of(for_host == site.fetched.end() ? 0 : for_host->second, site.deferred - unwatched);
  const std::string figure = in_words(share) + " of it was fetched for the host.";
  if (share > mostly) return {"needed", figure, advice_on_needed_download(circumstances)};
  if (circumstances.is_linked && (share == 0 || is_round_trip(site))) return {"resident", figure, leave_alone};
  if (circumstances.is_linked) return {"partly read by the host", figure, leave_alone};
  const double waste = (1 - share) * (1 - share_of(unwatched, site.deferred));
  if (is_round_trip(site) || (site.round_trip && share == 0))
    return {"round trip",
            in_words(share_of(site.round_trip, site.deferred)) + " of it is uploaded again. " + figure,
            "Keep the data on the device.", waste};
  if (share > 0)
    return {"partly read by the host", figure,
            site.round_trip ? "Keep it on the device, and download only what the host reads."
                            : "Download only what the host reads, and only then.",
            waste};
  return never_read(site, circumstances, waste);
}

Verdict judge_figures(const Figures& site, const Circumstances& circumstances) {
  if (site.requested() == 0 && site.maps)
    return {"passed through", "The program maps this memory, and the driver moves what it must.",
            "gpuvm cannot tell whether it is needed."};
  if (site.requested() == 0)
    return {"needed", "No transfer asked for these bytes: they were prefetched, or began on the device.",
            "Nothing to change."};
  if (site.deferred <= site.requested() / 2 && !circumstances.is_linked) return passed_through(site);
  if (site.deferred <= site.requested() / 2)
    return {"passed through", "Not deferred: it has few whole pages.",
            "Align it to pages, or use gpuvm_alloc."};
  return (site.upload_requested >= site.download_requested ? judge_upload : judge_download)(site,
                                                                                            circumstances);
}

}  // namespace

Verdict judge(const Figures& site, const Circumstances& circumstances) {
  Verdict verdict = judge_figures(site, circumstances);
  if (site.requested() == 0 || site.moved <= site.requested()) return verdict;
  constexpr uint64_t two_pages = 8 * KiB;
  verdict.explanation +=
      (site.moved - site.requested()) / two_pages <= site.calls
          ? " More moved than was asked for, because gpuvm moves whole pages."
          : " More moved than was asked for, because it includes other parts of the same array.";
  return verdict;
}

BytesBy<Need> early_part(BytesBy<Need> fetched) {
  std::erase_if(fetched, [](const auto& entry) { return !ends_protection(entry.first); });
  return fetched;
}

}  // namespace gpuvm::cli
