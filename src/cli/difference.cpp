#include "cli/difference.h"

#include <algorithm>

namespace gpuvm::cli {
namespace {

// Steps through a file by lines. A huge line comes in pieces.
class LineReader {
 public:
  explicit LineReader(const Descriptor& file) : file_(file) { advance(); }

  const std::string& line() const { return line_; }  // with its newline; empty at the end of the file
  uint64_t number() const { return number_; }
  bool is_matched_by(const LineFilter& filter) const {
    return !line_.empty() && !is_piece_ && filter.matches(line_);
  }

  void advance() {
    const bool continues = is_cut();
    number_ += line_.ends_with('\n');
    line_.clear();
    while (!line_.ends_with('\n') && !is_cut() && refill()) {
      const size_t length = std::min(rest_.find('\n'), rest_.size() - 1) + 1;
      const std::string_view part = rest_.substr(0, std::min(length, longest - line_.size()));
      line_ += part;
      rest_.remove_prefix(part.size());
    }
    is_piece_ = continues || is_cut();
  }

 private:
  static constexpr size_t longest = size_t{16} << 20;

  bool is_cut() const { return line_.size() == longest && !line_.ends_with('\n'); }

  bool refill() {
    if (!rest_.empty()) return true;
    block_ = file_.read_at(offset_);
    offset_ += std::ssize(block_);
    rest_ = block_;
    return !rest_.empty();
  }

  const Descriptor& file_;
  off_t offset_ = 0;
  std::string block_, line_;
  std::string_view rest_;  // of the block
  uint64_t number_ = 1;
  bool is_piece_ = false;
};

}  // namespace

std::optional<uint64_t> first_different_byte(const Descriptor& one, const Descriptor& other) {
  for (off_t offset = 0;;) {
    const std::string first = one.read_at(offset), second = other.read_at(offset);
    if (first != second) return offset + (std::ranges::mismatch(first, second).in1 - first.begin()) + 1;
    if (first.empty()) return {};
    offset += std::ssize(first);
  }
}

std::optional<uint64_t> first_different_line(const Descriptor& one, const Descriptor& other,
                                             const LineFilter& filter, uint64_t& ignored) {
  // The filter is slow, and would treat equal lines alike, so it sees only those that differ.
  for (LineReader first(one), second(other); !first.line().empty() || !second.line().empty();) {
    const bool equal = first.line() == second.line();
    if (!equal) throw_if_interrupted();
    const bool skip_first = equal || first.is_matched_by(filter);
    const bool skip_second = equal || second.is_matched_by(filter);
    if (!skip_first && !skip_second) return first.number();
    if (skip_first) first.advance();
    if (skip_second) second.advance();
    ignored += !equal;
  }
  return {};
}

}  // namespace gpuvm::cli
