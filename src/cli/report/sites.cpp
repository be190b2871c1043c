#include "cli/report/sites.h"

#include <algorithm>

#include "cli/report/ownership.h"

namespace gpuvm::cli {
namespace {

using Stack = std::vector<Location>;

struct Resolver {
  const Recording& recording;
  Symbols& symbols;
  CellNames cells;

  // Under Python, native frames count only where they are lines of the user's. The rest would split one line
  // into many sites, and the symbols of a large library take seconds to read.
  Stack resolve(StackId id) {
    RecordedStack recorded = read_stack(recording, id);
    if (recorded.script.empty()) return from_entry_point(symbols.resolve(recorded.native));
    const std::vector<CodeAddress> native = recorded.native;
    std::erase_if(recorded.native, [](const CodeAddress& code) { return !may_be_users(code.module); });
    Stack stack = from_entry_point(symbols.resolve(recorded.native));
    std::erase_if(stack, [](const Location& location) { return !location.line || !is_users(location); });
    if (recorded.is_main_threads && !stack.empty()) return from_entry_point(symbols.resolve(native));
    for (const auto& [file, function, line] : recorded.script)
      stack.push_back({function, cells.name_of(file), line, "", 0, true, recorded.is_main_threads});
    return stack;
  }
};

bool is_linked(const std::string& call) { return call.starts_with("gpuvm_"); }

// An unrolled loop has many addresses for one line, and a Python library many paths to one transfer. Those are
// worth a row each only if they fare differently.
auto identity_of(const RecordedSite& site, const Stack& stack) {
  Stack own = stack;
  std::erase_if(own, [](const Location& location) { return !is_users(location); });
  const bool is_python = !own.empty() && own.back().is_python;
  return std::tuple(site.call, is_python ? own : stack, is_python ? judge(site.figures, {}).words : "");
}

uint64_t bytes_of(const Figures& figures) { return figures.requested() + figures.mapped; }

void find_first_touch(Site& site, Resolver& resolver) {
  std::map<Location, uint64_t> votes;
  for (const auto& [id, count] : site.figures.touches) {
    Stack stack = resolver.resolve(id);
    const Location place = user_location(stack);
    if (stack.empty() || (votes[place] += count) <= (place == site.first_touch ? 0 : votes[site.first_touch]))
      continue;
    site.first_touch = place;
    site.first_touch_writes = site.figures.touches_by_writes[id] > count / 2;
    site.first_touch_stack = std::move(stack);
  }
}

// A site's frames in the order in which they are compared: outwards from its place, an empty one, then inwards.
struct Path {
  Site* site;
  Stack frames;
  size_t outer_count;

  explicit Path(Site& its_site) : site(&its_site) {
    const auto place = std::ranges::find(site->stack, site->place);
    frames.assign(place, site->stack.end());
    outer_count = frames.size();
    frames.emplace_back();
    frames.insert(frames.end(), std::make_reverse_iterator(place), site->stack.rend());
  }

  size_t parting_from(const Path& other) const {
    return std::ranges::mismatch(frames, other.frames).in1 - frames.begin();
  }
};

// For sites with one place and call. Sorted, a path parts from the others wherever the depth that neighbours
// share falls to a new low.
void tell_apart(std::vector<Path>& paths) {
  std::ranges::sort(paths, {}, &Path::frames);
  std::vector<size_t> shared;
  for (size_t index = 1; index < paths.size(); ++index)
    shared.push_back(paths[index].parting_from(paths[index - 1]));
  for (size_t index = 0; index < paths.size(); ++index) {
    const Path& path = paths[index];
    std::vector<bool> parts(path.frames.size() + 1);
    for (size_t depth = SIZE_MAX, at = index; at < shared.size(); ++at)
      parts[depth = std::min(depth, shared[at])] = true;
    for (size_t depth = SIZE_MAX, at = index; at > 0; --at)
      parts[depth = std::min(depth, shared[at - 1])] = true;
    for (size_t depth = 0; depth < path.frames.size(); ++depth)
      if (parts[depth] && depth != path.outer_count)
        (depth < path.outer_count ? path.site->called_from : path.site->through).push_back(path.frames[depth]);
  }
}

}  // namespace

std::vector<Site> find_sites(const FinishedRun& run, Symbols& symbols) {
  Resolver resolver{run.recording, symbols, {run.script_names, run.command}};
  std::map<std::tuple<std::string, Stack, std::string>, Site> merged;
  for (const auto& [id, recorded] : read_sites(run.recording)) {
    Stack stack = resolver.resolve(recorded.stack);
    Site& site = merged[identity_of(recorded, stack)];
    if (site.ids.empty() || bytes_of(recorded.figures) > bytes_of(site.figures)) site.stack = std::move(stack);
    site.call = recorded.call;
    site.ids.push_back(id);
    site.figures.add(recorded.figures);
  }

  std::vector<Site> sites;
  for (auto& [identity, site] : merged) {
    site.place = user_location(site.stack);
    find_first_touch(site, resolver);
    if (const Stack cause = resolver.resolve(site.figures.protection_ended_at); !cause.empty())
      site.protection_ended_at = user_location(cause);
    site.verdict =
        judge(site.figures,
              {.is_linked = is_linked(site.call),
               .first_touch = site.first_touch_stack.empty() ? "" : site.first_touch.where(),
               .first_touch_writes = site.first_touch_writes,
               .protection_ended_at = site.protection_ended_at ? site.protection_ended_at->where() : ""});
    if (site.place.is_other_threads)
      site.verdict.explanation += " A library's thread made the call, while the main thread was at this line.";
    sites.push_back(std::move(site));
  }
  std::ranges::stable_sort(sites, std::greater(), [](const Site& site) {
    return std::pair(site.figures.requested(), site.figures.mapped);
  });

  std::map<std::pair<std::string, Location>, std::vector<Path>> alike;
  for (Site& site : sites) alike[{site.call, site.place}].emplace_back(site);
  for (auto& [place, paths] : alike) tell_apart(paths);
  return sites;
}

}  // namespace gpuvm::cli
