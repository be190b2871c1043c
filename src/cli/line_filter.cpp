#include "cli/line_filter.h"

#include <algorithm>
#include <regex>
#include <tuple>

#include "cli/messages.h"

namespace gpuvm::cli {

struct LineFilter::Pattern {
  std::regex regex;
};

LineFilter::LineFilter(const Words& patterns) {
  // libstdc++'s usual matcher recurses for each character, and overflows the stack on a long line.
  constexpr auto syntax = std::regex::ECMAScript | std::regex::nosubs | std::regex_constants::__polynomial;
  constexpr size_t longest = 1000;  // its parser recurses too
  for (const std::string& pattern : patterns) {
    if (pattern.empty() || pattern.size() > longest)
      throw Failure(bad_usage, "--ignore needs a pattern of 1 to " + std::to_string(longest) + " characters");
    try {
      std::ignore = std::regex(pattern, syntax);  // "a)(b" would pass inside the parentheses below
      // One pass over the line, where a search would start anew at each character.
      patterns_.push_back({std::regex("[\\s\\S]*(?:" + pattern + ")", syntax)});
    } catch (const std::regex_error& error) {
      throw Failure(bad_usage, "--ignore '" + pattern + "' is not a valid pattern: " + error.what());
    }
  }
}

LineFilter::~LineFilter() = default;

bool LineFilter::matches(std::string_view line) const {
  for (const char end : {'\n', '\r'})
    if (line.ends_with(end)) line.remove_suffix(1);
  return std::ranges::any_of(patterns_, [&](const Pattern& pattern) {
    return std::regex_search(line.begin(), line.end(), pattern.regex, std::regex_constants::match_continuous);
  });
}

}  // namespace gpuvm::cli
