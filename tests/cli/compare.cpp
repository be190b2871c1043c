#include <csignal>

#include "cli/comparison.h"
#include "tool.h"

namespace cli_test {
namespace {

using testing::ContainsRegex;

Outcome compare_script(const std::string& script) { return gpuvm({"compare", "--", "sh", "-c", script}); }

TEST(compare, shows_equal_results_and_fewer_bytes_for_the_solver) {
  const Outcome outcome = shell("gpuvm compare --policy lazy -- solver 1024 100");
  EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
  EXPECT_THAT(outcome.output, ContainsRegex("total heat [0-9.]+ +total heat"));
  EXPECT_THAT(outcome.output, ContainsRegex("bytes moved +1.2 GiB +[0-9][0-9]\\.[0-9] MiB"));
  EXPECT_THAT(outcome.output, ContainsRegex("Output and exit status match.\nTime ratio.*[0-9]x"));
  EXPECT_THAT(outcome.output, Not(HasSubstr("NOTE")));
  EXPECT_THAT(outcome.errors, ContainsRegex("run 1, plain.*run 3 of 3, under gpuvm"));
}

TEST(compare, finds_the_first_line_that_differs) {
  const Outcome outcome = compare_script("seq 100000; echo ${GPUVM_COUNTERS:+preloaded}; echo end");
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("MISMATCH: output differs from line 100001 on."));
}

TEST(compare, notices_output_that_ends_early) {
  EXPECT_THAT(compare_script("echo a; [ -n \"$GPUVM_COUNTERS\" ] || echo b").output,
              HasSubstr("from line 2 on"));
}

TEST(compare, tells_a_death_from_an_exit) {
  const Outcome outcome = compare_script("[ -z \"$GPUVM_COUNTERS\" ] || kill -KILL $$; exit 137");
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(
      outcome.output,
      ContainsRegex("exit status 137 +killed by SIGKILL.*MISMATCH: exit status differs.*fails even without"));
}

TEST(compare, says_when_the_program_differs_from_itself) {
  EXPECT_THAT(gpuvm({"compare", "--runs", "2", "sh", "-c", "echo $$"}).output,
              HasSubstr("plain runs also differ from each other"));
}

TEST(compare, gives_every_run_the_same_input) {
  const Scratch scratch;
  for (const char* script :
       {"seq 100000 | gpuvm compare --runs 2 wc -l", R"(seq 100000 >"$1"; gpuvm compare --runs 2 wc -l <"$1")",
        "seq inf | gpuvm compare --runs 2 head -n 100000"})
    EXPECT_THAT(shell(script, {scratch.path("input")}).output, ContainsRegex("100000 +100000\n.*status match"))
        << script;
}

TEST(compare, does_not_wait_for_input_that_nobody_reads) {
  const Scratch scratch;
  EXPECT_EQ(shell(R"(mkfifo "$1"; gpuvm compare true <>"$1")", {scratch.path("fifo")}).exit_status, 0);
}

TEST(compare, fails_if_the_input_cannot_be_kept) {
  // The limit leaves room for the counters, which are a file too.
  const Outcome outcome = shell("ulimit -f 64; seq 100000 | gpuvm compare wc -l");
  EXPECT_EQ(outcome.exit_status, 125) << outcome.describe();
  EXPECT_THAT(outcome.errors, HasSubstr("did not get all of its input"));
}

TEST(compare, keeps_its_own_broken_pipe_from_the_program) {
  const Outcome outcome =
      shell("exec 4>&1 3> >(:); wait $!; gpuvm compare --runs 1 sh -c 'sleep 0.2; echo lived >&4' 2>&3");
  EXPECT_THAT(outcome.output, testing::StartsWith("lived\nlived\n"));
}

TEST(compare, shortens_a_line_between_characters) {
  const auto accents = [](size_t count) {
    std::string text;
    while (count-- > 0) text += "é";
    return text;
  };
  EXPECT_THAT(gpuvm({"compare", "echo", accents(17)}).output, HasSubstr(" " + accents(14) + "..."));
}

TEST(compare, says_when_and_why_gpuvm_stepped_down) {
  const Outcome outcome = shell("gpuvm compare --quiet --runs 1 cli_steps_down opencl");
  EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
  EXPECT_THAT(outcome.output, ContainsRegex("NOTE: gpuvm stepped down[^\n]*lets another process"));
}

TEST(compare, says_what_else_kept_gpuvm_from_removing_copies) {
  EXPECT_THAT(shell("gpuvm compare --runs 1 --policy off solver 256 2").output,
              ContainsRegex("NOTE: most bytes passed through[^\n]*\n  1.5 MiB: [^\n]*policy"));
  EXPECT_THAT(shell("gpuvm compare --quiet cli_static").output,
              ContainsRegex("NOTE: both sides ran without gpuvm[^\n]*statically linked"));
  EXPECT_THAT(compare_script("true").output, HasSubstr("NOTE: gpuvm saw no copies"));
}

TEST(compare, writes_a_report_of_one_run) {
  const Scratch scratch;
  const Outcome outcome = shell("gpuvm compare --runs 2 --report $1 solver 256 2", {scratch.path("r.json")});
  EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
  EXPECT_THAT(outcome.errors, HasSubstr("/r.json\n"));
  EXPECT_THAT(scratch.read("r.json"), ContainsRegex("\"bytes_requested\": 1572864,.*clEnqueue"));
  expect_refusal(gpuvm({"compare", "--report", scratch.path("absent/r.json"), "true"}), 2, "cannot write");
  EXPECT_EQ(gpuvm({"compare", "--trace", "/dev/full", "true"}).exit_status, 125);
}

TEST(compare, warms_up_when_runs_are_too_few_for_a_median) {
  for (const auto& [runs, order] : {std::pair{"1", "ppg"}, {"2", "ppgpg"}, {"3", "pgpgpg"}}) {
    const Scratch scratch;
    gpuvm({"compare", "--runs", runs, "sh", "-c", "s=${GPUVM_COUNTERS:+g}; printf ${s:-p} >>$0",
           scratch.path("log")});
    EXPECT_EQ(scratch.read("log"), order);
  }
}

TEST(compare, leaves_the_warm_up_out_of_the_ratio) {
  const auto taking = [](double seconds) { return gpuvm::cli::Trial{{.ending = {}, .seconds = seconds}, ""}; };
  gpuvm::cli::Comparison comparison;
  comparison.plain = {taking(100), taking(3)};
  comparison.lazy = {taking(2)};
  testing::internal::CaptureStdout();
  print_comparison(comparison);
  EXPECT_THAT(testing::internal::GetCapturedStdout(), HasSubstr("1.50x (one run each, after a warm-up)"));
}

Outcome compare_ignoring(const std::string& pattern, const std::string& script) {
  return gpuvm({"compare", "--runs=1", "--ignore", "^debug$", "--ignore", pattern, "sh", "-c", script});
}

TEST(compare, ignores_matching_lines_and_no_others) {
  const std::string noisy = R"(echo a; echo "it took $$ ms"; [ -z "$GPUVM_COUNTERS" ] || printf 'debug\r\n'; )";
  for (const char* pattern : {R"(took \d+ ms)", "[0-9]", R"(^it\s.*?[\d.]+ (?:ms|s)$)"}) {
    const Outcome outcome = compare_ignoring(pattern, noisy + "echo b");
    EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
    EXPECT_THAT(outcome.output, HasSubstr("2 differing lines"));
  }
  EXPECT_THAT(compare_ignoring("took", noisy + "echo b$GPUVM_COUNTERS").output,
              HasSubstr("MISMATCH: output differs from line 3 on."));
  EXPECT_EQ(compare_ignoring("^took", noisy).exit_status, 1);
}

TEST(compare, filters_long_and_binary_lines) {
  const std::string line = R"(printf '\377\n\377'; head -c 200000 /dev/zero; echo $$)";
  EXPECT_EQ(compare_ignoring(R"(.*\d+$)", line).exit_status, 0);
  EXPECT_THAT(compare_ignoring("(.|x)*y", line).output, HasSubstr("from line 2 on"));
  EXPECT_THAT(compare_ignoring(".", "head -c 20000000 /dev/zero; echo $$").output, HasSubstr("from line 1 on"));
}

TEST(compare, refuses_a_bad_pattern_before_the_first_run) {
  for (const std::string pattern : {"(", "a)(b", "[z-a]", "*", R"((a)\1)"})
    expect_refusal(compare_ignoring(pattern, "true"), 2, "--ignore '" + pattern + "' is not a valid pattern");
  for (const std::string& pattern : {std::string(), std::string(100000, '(')})
    expect_refusal(compare_ignoring(pattern, "true"), 2, "--ignore needs a pattern");
}

TEST(compare, ends_when_interrupted) {
  const Outcome outcome = compare_script("(kill -TERM $PPID); exec sleep 50");
  EXPECT_EQ(outcome.signal, SIGTERM);
  EXPECT_THAT(outcome.errors, Not(HasSubstr("under gpuvm")));
}

TEST(compare, goes_on_under_nohup) {
  EXPECT_EQ(shell("nohup gpuvm compare sh -c '(kill -HUP $PPID)'").exit_status, 0);
}

}  // namespace
}  // namespace cli_test
