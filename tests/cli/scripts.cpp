// `gpuvm run script.py`. The Pythons are stand-ins that say how they were called.
#include "tool.h"

namespace cli_test {
namespace {

// Runs the script in the folder, with only its `path` to search. `python FILE` makes a stand-in.
Outcome among_pythons(const Scratch& scratch, const std::string& script) {
  return shell(R"sh(cd "$1"; export GPUVM_QUIET=1; tool=$0/gpuvm
      python() { mkdir -p "${1%/*}"; printf '#!/bin/sh\necho %s "$@"\n' "$1" >"$1"; chmod +x "$1"; }
      gpuvm() { PATH=$PWD/first:$PWD/path "$tool" "$@"; }
      python path/python3; echo pass >s.py; )sh" +
                   script,
               {scratch.path()});
}

TEST(scripts, run_with_python_unless_they_can_run_by_themselves) {
  const Scratch scratch;
  const Outcome outcome = among_pythons(scratch, R"(gpuvm run s.py --help; gpuvm run ./s.py
      cp s.py ./-s.py; gpuvm run -- -s.py
      chmod +x s.py; gpuvm run s.py
      python ./own.py; gpuvm run own.py 1; gpuvm run ./own.py 2; chmod -x own.py; gpuvm run own.py 3
      python path/installed.py; gpuvm run installed.py 4)");
  EXPECT_EQ(outcome.output,
            "path/python3 s.py --help\npath/python3 ./s.py\npath/python3 ./-s.py\npath/python3 s.py\n"
            "./own.py 1\n./own.py 2\npath/python3 own.py 3\npath/installed.py 4\n")
      << outcome.describe();
}

TEST(scripts, get_the_first_python_in_path) {
  const Scratch scratch;
  EXPECT_EQ(among_pythons(scratch, "python first/python; gpuvm run s.py").output, "first/python s.py\n");
  EXPECT_THAT(among_pythons(scratch, "gpuvm compare s.py").output,
              testing::ContainsRegex("first/python s.py +first/python s.py"));
}

TEST(scripts, get_the_python_of_the_tools_own_environment) {
  for (const std::string place : {"env", "env/lib/python3.12/site-packages/gpuvm"}) {
    const Scratch scratch;
    const Outcome outcome = among_pythons(scratch, "place=" + place + R"(
        python env/bin/python3; mkdir -p $place/{bin,lib}; cp "$tool" $place/bin; tool=$place/bin/gpuvm
        ln -s "$0/../lib/libgpuvm-preload.so" $place/lib
        gpuvm run s.py; >env/pyvenv.cfg; gpuvm run s.py
        PATH=$PWD/path:$PWD/env/bin $tool run s.py
        >env/pipx_metadata.json; gpuvm run s.py)");
    EXPECT_EQ(outcome.output, "path/python3 s.py\nenv/bin/python3 s.py\npath/python3 s.py\npath/python3 s.py\n")
        << outcome.describe();
  }
}

TEST(scripts, that_cannot_run_get_one_line) {
  const Scratch scratch;
  expect_refusal(among_pythons(scratch, "gpuvm run absent.py"), 127, "absent.py: no such file");
  expect_refusal(among_pythons(scratch, "gpuvm compare ./absent.py"), 127, "absent.py: no such file");
  expect_refusal(among_pythons(scratch, "mkdir d.py; gpuvm run d.py"), 126, "it is a folder");
  expect_refusal(among_pythons(scratch, "rm path/python3; gpuvm run s.py"), 127, "no python3 or python");
}

TEST(scripts, are_never_replaced_by_a_report) {
  const Scratch scratch;
  expect_refusal(among_pythons(scratch, "ln -s s.py r.json; gpuvm run --report r.json s.py"), 2, "cannot write");
  EXPECT_EQ(scratch.read("s.py"), "pass\n");
  expect_refusal(among_pythons(scratch, ">empty.py; gpuvm run --trace empty.py empty.py"), 2, "cannot write");
}

}  // namespace
}  // namespace cli_test
