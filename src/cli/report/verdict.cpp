#include "cli/report/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "stats/counters.h"

namespace gpuvm::cli {
namespace {

Verdict passed_through(const Figures& site) {
  // What gpuvm moved itself, but at once, has no reason on record: that is the automatic policy's choice.
  Bypass commonest = Bypass::does_not_pay;
  uint64_t most = (site.requested() - site.deferred) / 8;
  for (const auto& [reason, bytes] : site.bypassed)
    if (bytes > most) std::tie(commonest, most) = std::pair{reason, bytes};
  const bool by_choice = commonest == Bypass::does_not_pay || commonest == Bypass::policy_off;
  return {"passed through",
          fmt::format("Not deferred: {}.{}", describe(commonest),
                      by_choice ? " With --policy lazy, a report shows what is needed." : "")};
}

uint64_t excess(uint64_t value, uint64_t limit) { return value - std::min(value, limit); }

double share_of(uint64_t part, uint64_t whole) {
  return static_cast<double>(std::min(part, whole)) / static_cast<double>(whole);
}

std::string in_words(double share) {
  return share == 0 ? "None" : share < 0.01 ? "Under 1%" : fmt::format("{:.0f}%", share * 100);
}

constexpr double mostly = 0.75;

bool is_round_trip(const Figures& site) { return site.round_trip > site.deferred / 2; }

Verdict judge_upload(const Figures& site, uint64_t sent) {
  const double share = share_of(sent, site.deferred);
  const std::string figure = in_words(share) + " of it was new to the device.";
  if (share > mostly) return {"needed", figure};
  if (is_round_trip(site)) return {"round trip", "It sends back a download. " + figure};
  return {"uploaded unchanged", figure};
}

Verdict judge_download(const Figures& site, uint64_t fetched) {
  const uint64_t unwatched = excess(fetched, site.fetched_for_host + site.fetched_at_exit);
  if (unwatched > site.deferred / 2)
    return {"fetched early",
            "Protection ended before the host touched it, so gpuvm cannot tell if it is used."};
  const double share = share_of(site.fetched_for_host, site.deferred - unwatched);
  const std::string figure = in_words(share) + " of it was fetched for the host.";
  if (share > mostly) return {"needed", figure};
  if (is_round_trip(site)) return {"round trip", "What it brings is uploaded again. " + figure};
  if (share > 0) return {"partly read by the host", figure};
  return {"never read by the host",
          unwatched ? in_words(share_of(unwatched, site.deferred)) +
                          " of it was fetched when protection ended, and may have been read after that."
                    : "The result was overwritten, freed or left alone."};
}

}  // namespace

Verdict judge(const Figures& site) {
  if (site.requested() == 0) return {"needed", "The program used this data."};
  if (site.deferred <= site.requested() / 2) return passed_through(site);
  // Only the deferred bytes tell what the program uses. The rest, such as partial pages, moved regardless.
  const uint64_t moved_later = excess(site.moved, excess(site.requested(), site.deferred));
  return (site.upload_requested >= site.download_requested ? judge_upload : judge_download)(site, moved_later);
}

}  // namespace gpuvm::cli
