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
  expect_refusal(gpuvm({"run", "--quiet=yes", "echo"}), 2, "--quiet takes no value");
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

TEST(usage, an_option_wins_over_its_variable) {
  EXPECT_EQ(gpuvm({"run", "--policy", "lazy", "printenv", "GPUVM_POLICY"}, {"GPUVM_POLICY=bad"}).output,
            "lazy\n");
}

TEST(usage, words_after_the_program_are_the_programs) {
  EXPECT_EQ(gpuvm({"run", "printf", "<%s>", "--help", "", "a b", "--", "$HOME"}).output,
            "<--help><><a b><--><$HOME>");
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
      for word in $(for command in run compare doctor; do gpuvm $command --help; done | grep -oE -- '--[a-z-]+|GPUVM_\w+'); do
        [[ $page == *$word* ]] || echo "$word"
      done)sh",
                                {build_path("lib/helpers/gpuvm.1")});
  EXPECT_EQ(missing.describe(), "exited with 0\n");
}

}  // namespace
}  // namespace cli_test
