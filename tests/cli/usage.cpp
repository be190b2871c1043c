#include "os/settings.h"
#include "tool.h"

namespace cli_test {
namespace {

TEST(usage, bad_commands_and_options_get_one_line) {
  expect_refusal(gpuvm({}), 2, "no command");
  expect_refusal(gpuvm({"walk"}), 2, "unknown command 'walk'");
  expect_refusal(gpuvm({"two\nlines"}), 2, "two?lines");
  expect_refusal(gpuvm({"run"}), 2, "no program");
  expect_refusal(gpuvm({"run", "--"}), 2, "no program");
  expect_refusal(gpuvm({"run", "--fast", "echo"}), 2, "unknown option '--fast'");
  expect_refusal(gpuvm({"run", "-xy", "echo"}), 2, "unknown option '-xy'");
  expect_refusal(gpuvm({"run", "--policy"}), 2, "--policy needs a value");
  expect_refusal(gpuvm({"run", "--quiet=yes", "echo"}), 2, "--quiet: takes no value");
  expect_refusal(gpuvm({"compare", "--runs", "0", "echo"}), 2, "--runs must be a number");
  expect_refusal(gpuvm({"compare", "--runs", "2x", "echo"}), 2, "--runs must be a number");
}

TEST(usage, bad_values_name_the_option_or_the_variable) {
  expect_refusal(gpuvm({"run", "--policy", "eager", "echo"}), 2,
                 "--policy must be auto, lazy or off, not 'eager'");
  expect_refusal(gpuvm({"run", "--policy=", "echo"}), 2, "--policy must be");
  expect_refusal(gpuvm({"run", "--device-budget", "99999999999T", "echo"}), 2, "--device-budget must be");
  for (const gpuvm::SettingSyntax& setting : gpuvm::setting_syntax()) {
    const std::string variable = setting.variable;
    expect_refusal(gpuvm({"run", "echo"}, {variable + "=?"}), 2, variable + " must be " + setting.expected);
  }
}

TEST(usage, values_are_taken_as_people_type_them) {
  const Outcome outcome = gpuvm({"run", "--pin-budget", "1.5 GiB", "--publisher=Stop", "echo", "ran"},
                                {"GPUVM_POLICY= Lazy\r", "GPUVM_QUIET=true", "GPUVM_DEVICE_BUDGET= "});
  EXPECT_EQ(outcome.output + outcome.errors, "ran\n");
  EXPECT_EQ(gpuvm({"compare", "--runs", " 1 ", "true"}).exit_status, 0);
  expect_refusal(gpuvm({"run", "--pin-budget", "1,5G", "true"}), 2, "such as 512M or 1.5 GiB, not '1,5G'");
}

TEST(usage, an_option_wins_over_its_variable) {
  EXPECT_EQ(gpuvm({"run", "--policy", "lazy", "printenv", "GPUVM_POLICY"}, {"GPUVM_POLICY=bad"}).output,
            "lazy\n");
}

TEST(usage, words_after_the_program_are_the_programs) {
  EXPECT_EQ(gpuvm({"run", "printf", "<%s>", "--help", "", "a b", "--", "$HOME"}).output,
            "<--help><><a b><--><$HOME>");
}

TEST(usage, no_word_of_the_programs_means_anything_to_the_parser) {
  for (const std::string word : {"run", "doctor", "help", "--", "++", "", "[a,b]", "[]", "{}", "%%", "-h", "-1",
                                 "--version", "--quiet", "--policy", "--policy=", "--trace=x"}) {
    const std::string expected = "<" + word + "><end>";
    EXPECT_EQ(gpuvm({"run", "printf", "<%s>", word, "end"}).output, expected);
    EXPECT_EQ(gpuvm({"run", "--policy", "off", "--", "printf", "<%s>", word, "end"}).output, expected);
  }
}

TEST(usage, a_program_may_have_any_name) {
  const Scratch scratch;
  const Words path{"PATH=" + scratch.path()};
  for (const std::string name : {"run", "doctor", "help", "++", "[a,b]", "-", "--", "--help", "--policy="}) {
    scratch.write(name, "#!/bin/sh\necho \"$@\"\n");
    EXPECT_EQ(gpuvm({"run", "--", name, "--help"}, path).output, "--help\n") << name;
    if (name.starts_with("--")) continue;
    EXPECT_EQ(gpuvm({"run", "--policy", "off", name, "--help"}, path).output, "--help\n") << name;
  }
}

TEST(usage, an_empty_value_does_not_take_the_next_word) {
  const Scratch scratch;
  const std::string program = scratch.write("program", "#!/bin/sh\n");
  expect_refusal(gpuvm({"run", "--trace=", program, "true"}), 2, "cannot write");
  EXPECT_EQ(scratch.read("program"), "#!/bin/sh\n");
  expect_refusal(gpuvm({"run", "--policy=", "lazy", "true"}), 2, "--policy must be auto, lazy or off, not ''");
  expect_refusal(gpuvm({"run", "--report", "", "true"}), 2, ".json or .html");
  expect_refusal(gpuvm({"compare", "--runs=", "1", "true"}), 2, "--runs must be a number");
}

TEST(usage, a_value_is_taken_as_it_stands) {
  for (const std::string value : {"--", "--help", "--a=b", "[lazy]", "{}", "doctor"}) {
    expect_refusal(gpuvm({"run", "--policy", value, "true"}), 2, "not '" + value + "'");
    expect_refusal(gpuvm({"run", "--policy=" + value, "true"}), 2, "not '" + value + "'");
  }
}

TEST(usage, flags_take_no_value) {
  for (const char* word : {"--quiet=", "--quiet=true", "--quiet=0", "--quiet={}", "--help=true"})
    expect_refusal(gpuvm({"run", word, "true"}), 2, "takes no value");
}

TEST(usage, unknown_options_are_not_taken_for_the_program) {
  for (const std::string word : {"-1", "---", "--fast=", "--runs", "--version"})
    expect_refusal(gpuvm({"run", word, "--quiet", "true"}), 2, "unknown option '" + word + "'");
  expect_refusal(gpuvm({"run", "--fast", "--help"}), 2, "unknown option '--fast'");
  expect_refusal(gpuvm({"--quiet", "run", "true"}), 2, "unknown command '--quiet'");
  expect_refusal(gpuvm({"doctor", "run"}), 2, "unexpected argument 'run'");
}

TEST(usage, the_last_of_a_repeated_option_wins) {
  const Outcome outcome = gpuvm({"run", "--policy=", "--policy", "off", "--quiet", "--policy=lazy", "--quiet",
                                 "printenv", "GPUVM_POLICY", "GPUVM_QUIET"});
  EXPECT_EQ(outcome.output, "lazy\n1\n") << outcome.describe();
}

TEST(usage, empty_variables_are_ignored) {
  EXPECT_EQ(gpuvm({"run", "true"}, {"GPUVM_POLICY=", "GPUVM_QUIET=", "GPUVM_PIN_BUDGET="}).exit_status, 0);
}

TEST(usage, every_way_to_ask_for_help_works) {
  const std::string overview = gpuvm({"--help"}).output;
  EXPECT_THAT(overview, Not(HasSubstr("probe")));
  for (const char* word : {"help", "-h"}) EXPECT_EQ(gpuvm({word}).output, overview);
  EXPECT_THAT(gpuvm({"compare", "--policy", "bad", "-h"}).output,
              HasSubstr("Usage: gpuvm compare [OPTIONS] [--] PROGRAM"));
}

TEST(usage, programs_that_cannot_run_get_a_shells_status) {
  const Scratch scratch;
  expect_refusal(gpuvm({"run", "gpuvm-no-such-program"}), 127, "command not found");
  expect_refusal(gpuvm({"run", "passwd"}, {"PATH=/root:/etc"}), 127, "command not found");
  expect_refusal(gpuvm({"run", ""}), 127, "command not found");
  expect_refusal(gpuvm({"run", scratch.path("absent")}), 127, "no such file");
  expect_refusal(gpuvm({"run", scratch.write("orphan", "#!/no/such/shell\n")}), 127, "interpreter is missing");
  expect_refusal(gpuvm({"run", scratch.path()}), 126, "cannot run");
  expect_refusal(gpuvm({"run", "/etc/passwd"}), 126, "cannot run");
  expect_refusal(gpuvm({"run", scratch.write("loop", "#!" + scratch.path("loop"))}), 126, "cannot run");
}

TEST(usage, output_that_is_lost_is_a_failure) {
  for (const std::string command : {"--help", "compare --quiet true"})
    expect_refusal(shell("gpuvm " + command + " >/dev/full"), 125, "standard output");
}

TEST(usage, help_names_every_setting) {
  const Outcome help = gpuvm({"run", "--help"}, {"GPUVM_POLICY=bad"});
  EXPECT_EQ(help.exit_status, 0);
  for (const gpuvm::SettingSyntax& setting : gpuvm::setting_syntax())
    EXPECT_THAT(help.output, testing::AllOf(HasSubstr(setting.option), HasSubstr(setting.variable)));
  EXPECT_THAT(gpuvm({"--help"}).output, HasSubstr("compare"));
  EXPECT_EQ(gpuvm({"--version"}).output, "gpuvm " GPUVM_VERSION "\n");
}

TEST(usage, the_man_page_has_every_option_and_variable) {
  const Outcome missing = shell(R"sh(page=$(groff -man -ww -rLL=200n -Tascii -P-cbou "$1") || exit
      for word in $(for command in run compare report doctor; do gpuvm $command --help; done | grep -oE -- '--[a-z-]+|GPUVM_\w+'); do
        [[ $page == *$word* ]] || echo "$word"
      done)sh",
                                {build_path("lib/helpers/gpuvm.1")});
  EXPECT_EQ(missing.describe(), "exited with 0\n");
}

}  // namespace
}  // namespace cli_test
