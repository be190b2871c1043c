// What a program inherits through `gpuvm run`, and what its caller gets back.
#include <csignal>

#include "tool.h"

namespace cli_test {
namespace {

// Runs the script with $1 empty, and again with $1 as the tool.
void expect_same_as_plain(const std::string& script) {
  const Outcome plain = shell(script, {""});
  EXPECT_NE(plain.output, "") << plain.describe();
  EXPECT_EQ(shell(script, {"gpuvm run --quiet --"}).describe(), plain.describe());
}

TEST(run, keeps_the_streams) { expect_same_as_plain("echo in | $1 sh -c 'cat; echo error >&2'"); }

TEST(run, keeps_open_and_closed_descriptors) {
  expect_same_as_plain("$1 ls /proc/self/fd 7</dev/null");
  expect_same_as_plain("$1 ls /proc/self/fd <&- 2>&-");
}

TEST(run, keeps_ignored_and_blocked_signals) {
  expect_same_as_plain(
      "env --ignore-signal=CHLD,INT,PIPE --block-signal=USR1,TERM $1 grep -E 'Sig(Blk|Ign)' /proc/self/status");
}

// CTest leaves a descriptor open, which would take the last one that the limit allows.
TEST(run, works_under_limits_and_keeps_them) {
  for (const std::string limit : {"-f 0", "-Sf 0", "-n 4", "-n 5", "-n 6", "-v 20000", "-u 200"})
    expect_same_as_plain("(exec 3>&- 4>&- 5>&-; ulimit " + limit +
                         "; $1 grep -hE '^(Max|Sig(Blk|Ign))' /proc/self/{limits,status}) | cat");
  expect_same_as_plain("trap '' XFSZ; $1 grep SigIgn /proc/self/status");
}

TEST(run, counts_and_records_under_a_file_size_limit) {
  const Outcome outcome = shell("(ulimit -f 0; gpuvm run --trace /dev/stdout true) 2>&1 | cat");
  EXPECT_THAT(outcome.output, testing::MatchesRegex("gpuvm: 0 bytes asked for[^\n]*\n.*traceEvents.*"));
}

TEST(run, leaves_scarce_processes_to_the_program) {
  expect_same_as_plain("ulimit -Su 200; exec $1 sh -c '[ $$ = $0 ]; echo $?' $$");
}

TEST(run, goes_on_without_a_report_that_it_has_no_room_for) {
  expect_refusal(shell("ulimit -v 20000; gpuvm run --trace /dev/null sh -c 'exit 3'"), 3, "no report or trace");
}

TEST(run, keeps_the_status_when_its_lines_exceed_the_file_size_limit) {
  const Scratch scratch;
  for (const std::string program : {"true", "cli_static"})
    EXPECT_EQ(
        shell("ulimit -f 0; gpuvm run " + program + " >/dev/null 2>$1", {scratch.path("log")}).exit_status, 0);
  EXPECT_EQ(shell("ulimit -f 0; LD_PRELOAD=$0/../lib/libgpuvm-preload.so GPUVM_POLICY=bad env 2>$1",
                  {scratch.path("log")})
                .exit_status,
            2);
}

TEST(run, leaves_a_preloaded_librarys_descriptors_open) {
  const Outcome outcome =
      gpuvm({"run", "--quiet", "true"}, {"LD_PRELOAD=" + build_path("lib/libcli_logger.so")});
  EXPECT_EQ(outcome.errors, "true ends\ngpuvm ends\n");
}

TEST(run, keeps_the_exit_status_and_the_death_signal) {
  for (const int status : {0, 3, 127, 255})
    EXPECT_EQ(gpuvm({"run", "sh", "-c", "exit " + std::to_string(status)}).exit_status, status);
  for (const int signal : {SIGSEGV, SIGABRT, SIGKILL, SIGPIPE, SIGRTMIN}) {
    const Outcome outcome = gpuvm({"run", "sh", "-c", "kill -" + std::to_string(signal) + " $$"});
    EXPECT_EQ(outcome.signal, signal);
    EXPECT_THAT(outcome.errors, HasSubstr("asked for"));
  }
}

TEST(run, keeps_the_status_when_the_summary_cannot_be_written) {
  EXPECT_EQ(shell("exec 2> >(:); wait $!; gpuvm run sh -c 'exit 4'").exit_status, 4);
}

TEST(run, lets_a_pipe_close_when_the_program_closes_it) {
  const Scratch scratch;
  const Outcome outcome = shell(
      R"(mkfifo "$1"; gpuvm run sh -c 'exec >&-; read -r word <"$0"' "$1" | { cat; echo >"$1"; echo closed; })",
      {scratch.path("fifo")});
  EXPECT_EQ(outcome.output, "closed\n") << outcome.describe();
}

TEST(run, goes_ahead_of_the_programs_own_preload) {
  EXPECT_THAT(gpuvm({"run", "printenv", "LD_PRELOAD"}, {"LD_PRELOAD=libm.so.6 libdl.so.2"}).output,
              testing::MatchesRegex("/[^:]*/libgpuvm-preload.so:libm.so.6 libdl.so.2\n"));
}

TEST(run, works_from_a_folder_that_ld_preload_cannot_name) {
  const Scratch scratch;
  const Outcome outcome = shell(R"(mkdir -p "$1/bin" "$1/lib"; cp "$0/gpuvm" "$1/bin"
                                   "$1/bin/gpuvm" run true; echo $?
                                   cp "$0/../lib/libgpuvm-preload.so" "$1/lib"; ln -s "$1/bin/gpuvm" "$2"
                                   "$2" run sh -c 'cd /; grep -c libgpuvm-preload.so /proc/self/maps >&2')",
                                {scratch.path("a b:c $LIB"), scratch.path("link")});
  EXPECT_EQ(outcome.exit_status, 0);
  EXPECT_EQ(outcome.output, "125\n");
  EXPECT_THAT(outcome.errors,
              testing::MatchesRegex("gpuvm: cannot find [^\n]*\n[1-9]\ngpuvm: 0 bytes asked[^\n]*\n"));
}

TEST(run, prints_one_summary_for_all_processes_unless_quiet) {
  const std::string twice = "gpuvm run --policy off sh -c 'solver 256 2; solver 256 2'";
  EXPECT_THAT(shell(twice).errors,
              testing::StartsWith("gpuvm: 3145728 bytes (3.0 MiB) asked for, 3145728 bytes"));
  EXPECT_EQ(shell("GPUVM_QUIET=1 " + twice).errors, "");
}

TEST(run, reports_stepping_down_only_of_a_process_that_uses_a_device) {
  const auto stepped_down = HasSubstr("stopped protecting memory: the program lets another process");
  EXPECT_THAT(shell("gpuvm run cli_steps_down opencl").errors, stepped_down);
  EXPECT_THAT(shell("gpuvm run sh -c 'cli_steps_down; solver 256 2'").errors, Not(stepped_down));
}

TEST(run, says_once_why_it_steps_down_unless_quiet) {
  const std::string twice = "gpuvm run sh -c 'cli_steps_down opencl; echo between >&2; cli_steps_down opencl'";
  const std::string said = shell(twice).errors;
  EXPECT_THAT(
      said, testing::StartsWith("gpuvm: stopped protecting memory: the program lets another process read its "
                                "memory. No copy is removed from now on; large ones go through pinned memory. "
                                "Turn its crash reporter or tracer off.\nbetween\n"));
  EXPECT_EQ(said.rfind("lets another"), said.find("lets another"));
  EXPECT_EQ(shell("GPUVM_QUIET=1 " + twice).errors, "between\n");
}

TEST(run, survives_a_program_that_ruins_the_counters) {
  const Outcome outcome = gpuvm({"run", "bash", "-c", R"sh(exec 2>&-; unset LD_PRELOAD; file=$GPUVM_COUNTERS
      head -c "$(stat -Lc %s "$file")" /dev/zero | tr '\0' '\377' 1<>"$file"; true >"$file"; exit 5)sh"});
  EXPECT_EQ(outcome.exit_status, 5) << outcome.describe();
  EXPECT_THAT(outcome.errors, HasSubstr("asked for"));
}

}  // namespace
}  // namespace cli_test
