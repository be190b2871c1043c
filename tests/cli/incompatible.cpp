// Programs that the preload library cannot enter still run, and the user is told.
#include <elf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "cli/preload.h"
#include "tool.h"

namespace cli_test {
namespace {

std::string reason_for(const std::string& program) {
  return gpuvm::cli::find_incompatibility(program).value_or(gpuvm::cli::Incompatibility{"none", false}).reason;
}

TEST(incompatible_programs, that_are_static_or_sanitized_run_with_one_line) {
  for (const auto& [name, reason] : {std::pair{"bin/cli_static", " is statically linked"},
                                     {"bin/cli_asan", " was built with AddressSanitizer"}}) {
    const Outcome outcome = gpuvm({"run", build_path(name)}, {"ASAN_OPTIONS=detect_leaks=0"});
    EXPECT_EQ(outcome.exit_status, 0);
    EXPECT_EQ(outcome.output, "hello\n");
    EXPECT_EQ(outcome.errors, "gpuvm: " + build_path(name) + reason + ", so it runs without gpuvm\n");
  }
  EXPECT_THAT(reason_for(build_path("bin/cli_tsan")), HasSubstr("ThreadSanitizer"));
}

TEST(incompatible_programs, run_as_children_when_sanitized) {
  for (const std::string child :
       {"ASAN_OPTIONS=detect_leaks=0 cli_asan", "LSAN_OPTIONS=detect_leaks=0 cli_lsan"}) {
    const Outcome outcome = shell("gpuvm run sh -c '" + child + "; echo $?'");
    EXPECT_EQ(outcome.output, "hello\n0\n") << outcome.describe();
  }
}

TEST(incompatible_programs, keep_their_own_sanitizer_options_as_children) {
  const Outcome outcome = shell("gpuvm run sh -c cli_own_asan_options");
  EXPECT_EQ(outcome.exit_status, 42) << outcome.describe();
  EXPECT_THAT(outcome.errors, HasSubstr("WRITE of size 1"));
}

TEST(incompatible_programs, are_found_behind_scripts) {
  const Scratch scratch;
  const std::string program = build_path("bin/cli_static");
  std::filesystem::create_symlink(program, scratch.path("static"));
  const std::string inner = scratch.write("inner", "#! " + scratch.path("static") + " -x\n");
  for (const std::string& line : {inner, "/usr/bin/env -S A=b " + inner})
    EXPECT_THAT(reason_for(scratch.write("outer", "#!" + line + "\n")),
                HasSubstr("static is statically linked"));
  EXPECT_EQ(reason_for(scratch.write("outer", "#!/usr/bin/env sh\n")), "none");
  EXPECT_EQ(reason_for("/lib64/ld-linux-x86-64.so.2"), "none");
}

TEST(incompatible_programs, are_found_through_an_empty_entry_of_the_path) {
  const Outcome outcome = shell(R"(cd "$0"; PATH=/bin: ./gpuvm run cli_static)");
  EXPECT_THAT(outcome.errors, HasSubstr("statically linked"));
}

TEST(incompatible_programs, include_32_bit_ones) {
  const Scratch scratch;
  Elf32_Ehdr header{};
  memcpy(header.e_ident, ELFMAG "\1\1\1", 7);
  header.e_machine = EM_386;
  const std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  EXPECT_THAT(reason_for(scratch.write("old", bytes)), HasSubstr("32-bit"));
  EXPECT_EQ(reason_for(scratch.write("cut", bytes.substr(0, 9))), "none");
}

TEST(incompatible_programs, include_setuid_ones_unless_they_are_the_users_own) {
  const Scratch scratch;
  const std::string program = scratch.path("privileged");
  std::filesystem::copy_file("/bin/true", program);
  ASSERT_EQ(chmod(program.c_str(), 04755), 0);
  EXPECT_EQ(reason_for(program), "none");
  struct statvfs volume;
  ASSERT_EQ(statvfs(program.c_str(), &volume), 0);
  if ((volume.f_flag & ST_NOSUID) || chown(program.c_str(), getuid() + 1, getgid()) != 0)
    GTEST_SKIP() << "cannot make a setuid file for another user here";
  ASSERT_EQ(chmod(program.c_str(), 04755), 0);
  EXPECT_THAT(reason_for(program), HasSubstr("is setuid"));
}

}  // namespace
}  // namespace cli_test
