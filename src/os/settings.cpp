#include "os/settings.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

namespace gpuvm {
namespace {

// The word is in lower case.
bool spells(std::string_view text, std::string_view word) {
  return std::ranges::equal(
      text, word, {}, [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter | 0x20 : letter; });
}

// The words are in the order of the values, `synonyms` for each.
template <class Value>
bool parse_word(std::string_view text, std::initializer_list<std::string_view> words, std::atomic<Value>& into,
                ptrdiff_t synonyms = 1) {
  const auto* found =
      std::ranges::find_if(words, [&](std::string_view word) { return spells(trimmed(text), word); });
  if (found == words.end()) return false;
  into = static_cast<Value>((found - words.begin()) / synonyms);
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(),
                                text.begin() + std::min(text.size(), text.find_first_not_of("0123456789")));
  text.remove_prefix(digits.size());
  return digits;
}

// In bytes, or 0 if the name is no unit.
size_t unit_named(std::string_view name) {
  if (name.empty() || spells(name, "b") || spells(name, "byte") || spells(name, "bytes")) return 1;
  const size_t prefix = std::string_view("kKmMgGtT").find(name.front());
  name.remove_prefix(1);
  const bool known = name.empty() || spells(name, "b") || spells(name, "i") || spells(name, "ib");
  return known && prefix != std::string_view::npos ? KiB << (prefix / 2 * 10) : 0;
}

// Refuses "1,500M" and "1.500": the mark may stand between thousands, or before a fraction.
bool parse_bytes(std::string_view text, std::atomic<size_t>& into) {
  text = trimmed(text);
  const std::string_view whole = take_digits(text);
  const bool has_point = text.starts_with('.');
  text.remove_prefix(has_point);
  const std::string_view fraction = take_digits(text);
  const size_t unit = unit_named(trimmed(text));
  if (unit == 0 || (has_point ? fraction.empty() || unit == 1 : whole.empty())) return false;
  size_t units = 0, rest = 0;
  for (const char digit : whole)
    if (__builtin_mul_overflow(units, 10, &units) || __builtin_add_overflow(units, digit - '0', &units))
      return false;
  for (size_t place = fraction.size(); place-- > 0;) rest = (rest + (fraction[place] - '0') * unit) / 10;
  if (units > SIZE_MAX / unit) return false;
  into = units * unit + rest;
  return true;
}

constexpr const char* a_size = "a whole number of bytes, or a size such as 512M or 1.5 GiB";

constexpr SettingSyntax syntax[] = {
    {"GPUVM_POLICY", "--policy", "auto|lazy|off", "auto, lazy or off",
     "Defer transfers where it pays (auto), all of 64 KiB or more (lazy), or none (off)",
     [](std::string_view text, Settings& into) {
       return parse_word(text, {"auto", "lazy", "off"}, into.policy);
     }},
    {"GPUVM_PUBLISHER", "--publisher", "remap|stop", "remap or stop",
     "Fill protected pages by moving them aside (remap) or by stopping all threads (stop)",
     [](std::string_view text, Settings& into) {
       return parse_word(text, {"remap", "stop"}, into.publisher);
     }},
    {"GPUVM_QUIET", "--quiet", nullptr, "1 or 0 (also true or false, yes or no, on or off)",
     "Print no summary, and no notice of stepping down",
     [](std::string_view text, Settings& into) {
       return parse_word(text, {"0", "false", "no", "off", "1", "true", "yes", "on"}, into.quiet, 4);
     }},
    {"GPUVM_DEVICE_BUDGET", "--device-budget", "SIZE", a_size,
     "The most memory that gpuvm allocates on each device",
     [](std::string_view text, Settings& into) { return parse_bytes(text, into.device_budget); }},
    {"GPUVM_PIN_BUDGET", "--pin-budget", "SIZE", a_size, "The most host memory that gpuvm pins",
     [](std::string_view text, Settings& into) { return parse_bytes(text, into.pin_budget); }},
};

}  // namespace

std::string_view trimmed(std::string_view text) {
  // The last two are no-break spaces, which come with text pasted from a document.
  constexpr std::string_view blanks[] = {" ", "\t", "\r", "\n", "\xc2\xa0", "\xe2\x80\xaf"};
  for (size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    for (const std::string_view blank : blanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

const char* SettingSyntax::from_environment() const {
  const char* text = getenv(variable);
  return text && !trimmed(text).empty() ? text : nullptr;
}

std::span<const SettingSyntax> setting_syntax() { return syntax; }

const SettingSyntax* read_environment(Settings& into) {
  for (const SettingSyntax& setting : syntax) {
    const char* text = setting.from_environment();
    if (text && !setting.parse(text, into)) return &setting;
  }
  return nullptr;
}

}  // namespace gpuvm
