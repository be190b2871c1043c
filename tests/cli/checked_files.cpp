// `gpuvm compare --check`: what it finds, and what it leaves of the user's files.
#include <csignal>

#include "tool.h"

namespace cli_test {
namespace {

// In the folder, runs `before` and then compares the script, in which $g is "g" under gpuvm and else empty.
Outcome check_out(const Scratch& scratch, const std::string& before, const std::string& script,
                  const std::string& options = "--check out") {
  return shell(R"(cd "$1"; mkdir -p tmp; export TMPDIR=$1/tmp; )" + before + "\nexec gpuvm compare --quiet " +
                   options + R"( bash -c "$2")",
               {scratch.path(), "g=${GPUVM_COUNTERS:+g}; " + script});
}

void expect_finding(const Outcome& outcome, int status, const std::string& words) {
  EXPECT_EQ(outcome.exit_status, status) << outcome.describe();
  EXPECT_THAT(outcome.output, HasSubstr(words));
}

TEST(checked_files, are_each_compared_and_keep_the_plain_result) {
  const Scratch scratch;
  const std::string all = "--check a --check b --check c";
  expect_finding(check_out(scratch, "", "echo 1 | tee a b >c", all), 0, "a matches.\nb matches.\nc matches.\n");
  expect_finding(check_out(scratch, "", R"(echo 1 >a; printf "1\n2$g" >b; printf "\0\0$g" >c)", all), 1,
                 "MISMATCH: b differs from line 2 on, and c differs from byte 3 on.");
  EXPECT_EQ(scratch.read("b"), "1\n2");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("tmp")));
}

TEST(checked_files, do_not_count_if_stale) {
  for (const char* before : {"", "echo same >out"}) {
    const Scratch scratch;
    expect_finding(check_out(scratch, before, "true"), 1, "NOT CHECKED: out was not written");
    EXPECT_EQ(scratch.read("out"), *before ? "same\n" : "");
    expect_finding(check_out(scratch, "", "[ $g ] || echo same >out"), 1, "out was not written under gpuvm");
    expect_finding(check_out(scratch, "", "[ $g ] && echo same >out; true"), 1, "written only under gpuvm");
    expect_finding(check_out(scratch, "", "echo same >out"), 0, "out matches");
  }
}

TEST(checked_files, are_the_same_input_to_every_run) {
  for (const char* script : {"echo 2 >>out", "{ cat out; echo 2; } >new; mv new out",
                             "x=$(cat out); rm out; printf '%s\\n' $x 2 >out"}) {
    const Scratch scratch;
    expect_finding(check_out(scratch, "echo 1 >out; chmod 750 out; touch -d @5 out",
                             "stat -c '%a %Y' out; " + std::string(script), "--check out --check ./out"),
                   0, "750 5");
    EXPECT_EQ(scratch.read("out"), "1\n2\n") << script;
  }
}

TEST(checked_files, keep_their_links) {
  const Scratch scratch;
  expect_finding(check_out(scratch, "echo 1 >real; ln real hard; ln -s real out", "echo 2 >>out"), 0,
                 "matches");
  EXPECT_TRUE(std::filesystem::is_symlink(scratch.path("out")));
  EXPECT_EQ(scratch.read("hard"), "1\n2\n");
  expect_finding(check_out(scratch, "", "readlink out; echo 3 >new; mv new out"), 0, "matches");
  EXPECT_EQ(scratch.read("real") + scratch.read("out"), "1\n2\n3\n");
  expect_finding(check_out(scratch, "ln -sf absent out", "echo 4 >>out"), 0, "matches");
  EXPECT_EQ(scratch.read("absent"), "4\n");
  expect_finding(check_out(scratch, "rm out; echo 5 >out", "cat out; ln -f real out"), 0, "matches");
  EXPECT_EQ(scratch.read("real"), "1\n2\n");
}

TEST(checked_files, survive_a_program_that_removes_or_replaces_their_folder) {
  const Scratch scratch;
  expect_finding(check_out(scratch, "mkdir d; echo 1 >d/out", "cat d/out; rm -r d", "--check d/out"), 1,
                 "Output and exit status match.\nNOT CHECKED");
  EXPECT_EQ(scratch.read("d/out"), "1\n");
  expect_finding(
      check_out(scratch, "ln -s d last", "mkdir r$$; echo 2 >r$$/out; ln -sfn r$$ last", "--check last/out"), 0,
      "matches");
  EXPECT_EQ(shell(R"(cd "$1"; cat d/out r*/out)", {scratch.path()}).output, "1\n2\n2\n2\n2\n2\n2\n");
}

TEST(checked_files, keep_what_the_program_made_of_an_input_that_it_used_up) {
  const Scratch scratch;
  expect_finding(check_out(scratch, "echo data >in", "mv in out"), 1, "out was not written under gpuvm");
  EXPECT_EQ(scratch.read("out"), "data\n");
}

TEST(checked_files, come_back_after_an_interruption_or_a_failure) {
  const Scratch scratch;
  for (const std::string when : {"true", "[ $g ]"}) {
    const Outcome outcome =
        check_out(scratch, "echo mine >out",
                  "echo half >out; if " + when + "; then (kill -TERM $PPID); exec sleep 50; fi");
    EXPECT_EQ(outcome.signal, SIGTERM);
    EXPECT_EQ(scratch.read("out"), "mine\n");
  }
  expect_finding(check_out(scratch, "", "echo half >out; false"), 0, "fails even without");
  EXPECT_EQ(scratch.read("out"), "mine\n");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("tmp")));
}

TEST(checked_files, leave_a_copy_if_they_cannot_come_back) {
  for (const char* script : {"echo half >out; kill -KILL $PPID", "rm out; mkdir out"}) {
    const Scratch scratch;
    EXPECT_NE(check_out(scratch, "echo mine >out", script).exit_status, 0);
    EXPECT_EQ(shell(R"(cat "$1"/tmp/gpuvm-*-out)", {scratch.path()}).output, "mine\n") << script;
  }
}

TEST(checked_files, are_left_alone_if_there_is_no_room_for_a_copy) {
  const Scratch scratch;
  expect_refusal(check_out(scratch, "seq 100000 >out; cp out same; ulimit -f 64", ">out"), 125,
                 "cannot keep a copy");
  EXPECT_EQ(scratch.read("out"), scratch.read("same"));
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("tmp")));
}

TEST(checked_files, must_be_regular_files) {
  const Scratch scratch;
  expect_refusal(check_out(scratch, "", "echo", "--check tmp"), 2, "it is a folder");
  expect_refusal(check_out(scratch, "mkfifo pipe", "echo", "--check pipe"), 2, "not a regular file");
  expect_refusal(check_out(scratch, "ln -s loop loop", "echo", "--check loop"), 2, "symbolic links");
  expect_refusal(check_out(scratch, "", "echo", "--check="), 2, "needs a file name");
  expect_refusal(check_out(scratch, "", "mkdir out; echo 1 >out/result"), 2, "it is a folder");
  EXPECT_EQ(scratch.read("out/result"), "1\n");
}

TEST(checked_files, have_lines_ignored_only_if_they_are_text) {
  const Scratch scratch;
  const std::string options = "--check out --ignore took";
  expect_finding(check_out(scratch, "", "echo took $$ >out", options), 0, "out matches");
  expect_finding(check_out(scratch, "", R"(printf "\0\ntook $g" >out)", options), 1, "from byte 8 on");
}

}  // namespace
}  // namespace cli_test
