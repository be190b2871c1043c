#include "os/settings.h"

#include <cstdlib>
#include <initializer_list>

namespace gpuvm {
namespace {

// The words are in the order of the values.
template <class Value>
bool parse_word(std::string_view text, std::initializer_list<std::string_view> words,
                std::atomic<Value>& into) {
  const auto* found = std::find(words.begin(), words.end(), text);
  if (found == words.end()) return false;
  into = static_cast<Value>(found - words.begin());
  return true;
}

bool parse_bytes(std::string_view text, std::atomic<size_t>& into) {
  const size_t suffix = text.empty() ? std::string_view::npos : std::string_view("KMGT").find(text.back());
  size_t unit = 1;
  if (suffix != std::string_view::npos) {
    unit = KiB << (10 * suffix);
    text.remove_suffix(1);
  }
  size_t value = 0;
  for (const char digit : text) {
    if (digit < '0' || digit > '9' || __builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, digit - '0', &value))
      return false;
  }
  if (text.empty() || __builtin_mul_overflow(value, unit, &value)) return false;
  into = value;
  return true;
}

constexpr const char* a_size = "a number of bytes, with K, M, G or T after it if you like";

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
    {"GPUVM_QUIET", "--quiet", nullptr, "0 or 1", "Print no summary",
     [](std::string_view text, Settings& into) {
       return parse_word(text, {"0", "1"}, into.quiet);
     }},
    {"GPUVM_DEVICE_BUDGET", "--device-budget", "SIZE", a_size,
     "The most memory that gpuvm allocates on each device",
     [](std::string_view text, Settings& into) { return parse_bytes(text, into.device_budget); }},
    {"GPUVM_PIN_BUDGET", "--pin-budget", "SIZE", a_size, "The most host memory that gpuvm pins in place",
     [](std::string_view text, Settings& into) { return parse_bytes(text, into.pin_budget); }},
};

}  // namespace

std::span<const SettingSyntax> setting_syntax() { return syntax; }

const SettingSyntax* read_environment(Settings& into) {
  for (const SettingSyntax& setting : syntax) {
    const char* text = getenv(setting.variable);
    if (text && *text && !setting.parse(text, into)) return &setting;
  }
  return nullptr;
}

}  // namespace gpuvm
