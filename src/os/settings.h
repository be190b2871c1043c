// Everything tunable, and the one table that gives each setting its variable, its option and its parser.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "os/range.h"

namespace gpuvm {

enum class Policy : uint8_t { automatic, lazy, off };
enum class Publisher : uint8_t { remap, stop };

struct Settings {
  static constexpr size_t by_device = SIZE_MAX, by_machine = SIZE_MAX;

  std::atomic<Policy> policy = Policy::automatic;
  std::atomic<Publisher> publisher = Publisher::remap;
  std::atomic<bool> quiet = false;
  std::atomic<size_t> device_budget = by_device;  // for buffers that gpuvm allocates, on each device
  std::atomic<size_t> pin_budget = by_machine;    // for the program's pages
};

inline constinit Settings settings;

struct SettingSyntax {
  const char* variable;
  const char* option;
  const char* value_name;  // for the help; null if the option is a flag, which stands for "1"
  const char* expected;    // completes "must be ..."
  const char* help;
  bool (*parse)(std::string_view text, Settings& into);  // false, and no change, if the text is not valid

  const char* from_environment() const;  // null if the variable is unset or blank
};

// Without the white space around it.
std::string_view trimmed(std::string_view text);

std::span<const SettingSyntax> setting_syntax();

// Reads every variable that is set and not blank. Returns the first bad one, or null.
const SettingSyntax* read_environment(Settings& into);

}  // namespace gpuvm
