// Known answers, and seeded fuzzing against slow but plain parsers. Each text lies in a heap block of exactly
// its size, so that AddressSanitizer sees any step outside it.
#include <gtest/gtest.h>

#include <charconv>
#include <cinttypes>
#include <fstream>
#include <random>
#include <regex>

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

const std::string blanks = "(?:[ \t\r\n]|\xc2\xa0|\xe2\x80\xaf)*";

std::optional<size_t> plain_size(std::string_view text) {
  static const std::regex form(
      blanks + R"((?=\.?\d)(\d*)(?:\.(\d+))?)" + blanks + "(?:([kmgt])i?b?|b|bytes?|)" + blanks,
      std::regex::icase);
  std::cmatch parts;
  if (!std::regex_match(text.begin(), text.end(), parts, form) || (parts[2].matched && !parts[3].matched))
    return {};
  const size_t shift = parts[3].matched ? 10 * std::string_view(" kmgt").find(char(*parts[3].first | 0x20)) : 0;
  size_t whole = 0;
  if (parts[1].length() && std::from_chars(parts[1].first, parts[1].second, whole).ec != std::errc{}) return {};
  if (whole > SIZE_MAX >> shift) return {};
  // Doubling a decimal fraction carries out its binary digits.
  std::string fraction = parts[2];
  std::ranges::reverse(fraction);
  for (size_t bit = 0; bit < shift; ++bit) {
    int carry = 0;
    for (char& digit : fraction) {
      const int doubled = 2 * (digit - '0') + carry;
      digit = static_cast<char>('0' + doubled % 10);
      carry = doubled / 10;
    }
    whole = 2 * whole + carry;
  }
  return whole;
}

TEST(parsers, sizes_are_taken_as_people_type_them) {
  const auto size = [](std::string_view text) {
    Settings parsed;
    return syntax_of("GPUVM_PIN_BUDGET").parse(text, parsed) ? std::optional(parsed.pin_budget.load())
                                                             : std::nullopt;
  };
  for (const char* text : {"1g", "1GB", "1 GiB", "1Gi", "1.0G", " 1024 mb\r", "1\u00a0GB", "1073741824 bytes"})
    EXPECT_EQ(size(text), GiB) << text;
  EXPECT_EQ(size("1.5G"), 1536 * MiB);
  EXPECT_EQ(size(".5k"), 512);
  EXPECT_EQ(size("0.1K"), 102);
  for (const char* text :
       {"", "G", ".G", "1,5G", "1,024M", "1.024", "1 024", "-1G", "1e9", "50%", "1GG", "16777216T"})
    EXPECT_EQ(size(text), std::nullopt) << text;
}

TEST(parsers, sizes_are_exact_or_refused_without_a_change) {
  unsigned accepted = 0;
  fuzz({"0", "4096 B", " 64kb ", "3.25M", "8 GiB", "16777215.9T", "18446744073709551615", "-1"},
       [&](std::string_view text) {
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
  fuzz({"auto", "Lazy", " off\r", "remap", "STOP", "0", "1", "True", "no"}, [](std::string_view text) {
    std::string word(trimmed(text));
    for (char& letter : word) letter = static_cast<char>(tolower(static_cast<unsigned char>(letter)));
    const auto is = [&](auto... choices) { return ((word == choices) || ...); };
    Settings parsed;
    EXPECT_EQ(syntax_of("GPUVM_POLICY").parse(text, parsed), is("auto", "lazy", "off")) << text;
    EXPECT_EQ(syntax_of("GPUVM_PUBLISHER").parse(text, parsed), is("remap", "stop")) << text;
    EXPECT_EQ(syntax_of("GPUVM_QUIET").parse(text, parsed),
              is("0", "1", "false", "true", "no", "yes", "off", "on"));
    EXPECT_EQ(parsed.policy == Policy::lazy, is("lazy"));
    EXPECT_EQ(parsed.publisher == Publisher::stop, is("stop"));
    EXPECT_EQ(parsed.quiet, is("1", "true", "yes", "on"));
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
