// Known answers, and seeded fuzzing against slow but plain parsers. Each text lies in a heap block of exactly
// its size, so that AddressSanitizer sees any step outside it.
#include <gtest/gtest.h>

#include <charconv>
#include <cinttypes>
#include <fstream>
#include <random>

#include "os/mappings.h"
#include "os/settings.h"
#include "os/tasks.h"
#include "os/thread.h"

namespace gpuvm {
namespace {

constexpr unsigned fuzzed_texts = 200'000;

template <class Check>
void fuzz(const std::vector<std::string>& samples, Check check) {
  std::minstd_rand random(1);
  for (unsigned round = 0; round < fuzzed_texts && !testing::Test::HasFailure(); ++round) {
    std::string text = samples[random() % samples.size()];
    for (unsigned change = random() % 4; change > 0; --change) {
      const std::string& other = samples[random() % samples.size()];
      const size_t place = random() % (text.size() + 1);
      switch (random() % 4) {
        case 0: text.erase(place, random() % 2 ? 1 : text.size()); break;
        case 1: text.insert(place, 1, static_cast<char>(random())); break;
        case 2: text.replace(place, 1, other, random() % other.size(), 1); break;
        default: text.insert(place, other, random() % other.size(), random() % 24);
      }
    }
    const std::vector<char> exact(text.begin(), text.end());
    check(std::string_view(exact.data(), exact.size()));
  }
}

const SettingSyntax& syntax_of(std::string_view variable) {
  return *std::ranges::find(setting_syntax(), variable, &SettingSyntax::variable);
}

std::optional<size_t> plain_size(std::string_view text) {
  size_t value = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value);
  const std::string_view suffix(rest, text.end());
  unsigned shift = 0;
  for (const char* unit : {"", "K", "M", "G", "T"}) {
    if (error == std::errc{} && suffix == unit && value <= SIZE_MAX >> shift) return value << shift;
    shift += 10;
  }
  return {};
}

TEST(parsers, sizes_are_exact_or_refused_without_a_change) {
  unsigned accepted = 0;
  fuzz({"0", "4096", "64K", "3M", "8G", "16777215T", "18446744073709551615", "-1"}, [&](std::string_view text) {
    Settings parsed;
    const size_t before = parsed.pin_budget;
    const std::optional<size_t> expected = plain_size(text);
    EXPECT_EQ(syntax_of("GPUVM_PIN_BUDGET").parse(text, parsed), expected.has_value()) << text;
    EXPECT_EQ(parsed.pin_budget, expected.value_or(before)) << text;
    accepted += expected.has_value();
  });
  EXPECT_GT(accepted, fuzzed_texts / 10);
}

TEST(parsers, words_must_match_whole) {
  fuzz({"auto", "lazy", "off", "remap", "stop", "0", "1"}, [](std::string_view text) {
    Settings parsed;
    EXPECT_EQ(syntax_of("GPUVM_POLICY").parse(text, parsed), text == "auto" || text == "lazy" || text == "off");
    EXPECT_EQ(syntax_of("GPUVM_PUBLISHER").parse(text, parsed), text == "remap" || text == "stop");
    EXPECT_EQ(syntax_of("GPUVM_QUIET").parse(text, parsed), text == "0" || text == "1");
    EXPECT_EQ(parsed.policy == Policy::lazy, text == "lazy");
    EXPECT_EQ(parsed.publisher == Publisher::stop, text == "stop");
    EXPECT_EQ(parsed.quiet, text == "1");
  });
}

void expect_as_scanf_reads(const os::Mapping& mapping, const std::string& line) {
  Range pages;
  std::array<char, 2> rights{};
  ASSERT_EQ(sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR "%*c%2c", &pages.begin, &pages.end, rights.data()), 3)
      << line;
  EXPECT_TRUE(mapping.pages == pages && !pages.empty()) << line;
  EXPECT_EQ(mapping.protection == os::Protection::read_write, rights[1] == 'w') << line;
  EXPECT_EQ(mapping.protection == os::Protection::none, rights[0] != 'r' && rights[1] != 'w') << line;
}

TEST(parsers, a_line_of_maps_is_read_rightly_or_refused) {
  std::vector<std::string> lines{"1000-2000 ---p", "7f0000000000-7f0000001000 r--s 00000000 00:01 5 /a-b c"};
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) lines.push_back(line.substr(0, 48));
  for (const std::string& line : lines) ASSERT_TRUE(os::parse_mapping(line)) << line;
  fuzz(lines, [](std::string_view text) {
    if (const auto mapping = os::parse_mapping(text)) expect_as_scanf_reads(*mapping, std::string(text));
  });
}

TEST(parsers, no_thread_name_confuses_its_state) {
  const os::TaskState before = os::task_state(os::thread_id());
  for (const char* name : {") Z 1 (", "a b) X\n)", "", "SigBlk:\tffffff"}) {
    ASSERT_EQ(pthread_setname_np(pthread_self(), name), 0);
    const os::TaskState state = os::task_state(os::thread_id());
    EXPECT_TRUE(!state.ended && !state.blocks_segv && state.start_time == before.start_time) << name;
  }
}

}  // namespace
}  // namespace gpuvm
