// Which files --report and --trace write, and which they leave alone.
#include "tool.h"

namespace cli_test {
namespace {

// Runs the script in the folder.
Outcome shell_in(const Scratch& scratch, const std::string& script) {
  return shell("cd \"$1\"; export GPUVM_QUIET=1; " + script, {scratch.path()});
}

TEST(report, refuses_a_bad_path_before_the_program_starts) {
  const Scratch scratch;
  const std::string good = scratch.path("r.json");
  expect_refusal(gpuvm({"run", "--report", scratch.path("absent/r.json"), "echo"}), 2, "cannot write");
  expect_refusal(gpuvm({"run", "--report", scratch.path("r.txt"), "echo"}), 2, ".json or .html");
  expect_refusal(gpuvm({"run", "--report", good, "--trace", scratch.path(), "echo"}), 2, "Is a directory");
  expect_refusal(gpuvm({"run", "--report", good, "--trace", scratch.path("./r.json"), "echo"}), 2, "same file");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  expect_refusal(shell_in(scratch, ">r.json; ln r.json t; gpuvm run --report r.json --trace t echo"), 2,
                 "same file");
}

TEST(report, never_replaces_the_program_under_any_name) {
  const Scratch scratch;
  scratch.write("program", "#!/bin/sh\n");
  shell_in(scratch, "ln program hard.json; ln -s program soft.html");
  for (const std::string words : {"--trace ./program ./program", "--report hard.json ./program",
                                  "--report soft.html program", "--trace /dev/fd/3 ./program 3>>program"})
    expect_refusal(shell_in(scratch, "PATH=$PATH:$1; gpuvm run " + words), 2, "it is the program");
  EXPECT_EQ(scratch.read("program"), "#!/bin/sh\n");
}

TEST(report, never_replaces_another_kind_of_file) {
  const Scratch scratch;
  for (const char* content : {"{\n  \"version\": 1,\n  \"name\": \"mine\"\n}\n", "<!DOCTYPE html>\n",
                              R"({"displayTimeUnit":"ms","traceEvents":[]})"}) {
    const std::string path = scratch.write("mine.json", content);
    for (const char* option : {"--report", "--trace"})
      expect_refusal(gpuvm({"run", option, path, "echo"}), 2, "is not a report or trace");
    EXPECT_EQ(scratch.read("mine.json"), content);
  }
}

TEST(report, never_replaces_an_input_even_if_that_is_a_report) {
  const Scratch scratch;
  shell_in(scratch, "gpuvm run --report r.json true");
  for (const std::string words : {"cat ./r.json", "dd if=r.json", "grep -fr.json"})
    expect_refusal(shell_in(scratch, "gpuvm run --report r.json " + words), 2, "among the program's arguments");
  expect_refusal(shell_in(scratch, "gpuvm run --report r.json cat <r.json"), 2, "an input");
  expect_refusal(shell_in(scratch, "echo | gpuvm run --trace /dev/stdin cat"), 2, "an input");
}

TEST(report, never_replaces_what_the_program_wrote) {
  const Scratch scratch;
  expect_refusal(shell_in(scratch, "gpuvm run --trace out sh -c 'echo result >out'"), 125, "has written it");
  EXPECT_EQ(scratch.read("out"), "result\n");
  EXPECT_THAT(shell_in(scratch, "cat gpuvm-*").output, HasSubstr("traceEvents"));
  shell_in(scratch, "{ echo before; gpuvm run --trace /dev/stdout echo result; echo after; } >log");
  EXPECT_THAT(scratch.read("log"), testing::MatchesRegex("before\nresult\n.*traceEvents.*\nafter\n"));
}

TEST(report, replaces_an_empty_file_or_an_earlier_one) {
  const Scratch scratch;
  const Outcome outcome = shell_in(scratch, R"(set -e; >real; chmod 640 real; ln -s real t
      for word in first second; do gpuvm run --report r.json --trace t true $word; gpuvm run --report r.html true $word; done
      grep -l second *; stat -c %a real)");
  EXPECT_EQ(outcome.output, "r.html\nr.json\nreal\nt\n640\n") << outcome.describe();
}

TEST(report, an_old_one_stays_if_the_run_fails) {
  const Scratch scratch;
  shell_in(scratch, "gpuvm run --report r.html true");
  const std::string old = scratch.read("r.html");
  expect_refusal(shell_in(scratch, "gpuvm run --report r.html ./absent"), 127, "absent");
  expect_refusal(shell_in(scratch, "gpuvm run --report r.html false"), 1, "r.html stays");
  expect_refusal(shell_in(scratch, "ulimit -f 4; gpuvm run --report r.html true again"), 125, "too large");
  EXPECT_EQ(scratch.read("r.html"), old);
  EXPECT_EQ(shell_in(scratch, "ls").output, "r.html\n");
}

TEST(report, is_named_after_the_summary_unless_quiet) {
  const Scratch scratch;
  const std::string folder = std::filesystem::canonical(scratch.path()), run = "gpuvm run --report r.json --trace t true";
  EXPECT_THAT(shell_in(scratch, "GPUVM_QUIET= " + run).errors,
              testing::EndsWith("\ngpuvm: report written to " + folder + "/r.json\ngpuvm: trace written to " + folder + "/t\n"));
  EXPECT_EQ(shell_in(scratch, run).errors, "");
  EXPECT_THAT(shell_in(scratch, "GPUVM_QUIET= gpuvm run --report r.json false").errors, Not(HasSubstr("written")));
}

TEST(report, a_full_disk_is_a_failure_unless_the_program_had_one) {
  expect_refusal(gpuvm({"run", "--quiet", "--trace", "/dev/full", "true"}), 125, "No space left");
  expect_refusal(gpuvm({"run", "--quiet", "--trace", "/dev/full", "false"}), 1, "No space left");
}

}  // namespace
}  // namespace cli_test
