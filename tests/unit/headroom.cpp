#include "os/headroom.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "os/range.h"

namespace gpuvm::os {
namespace {

// A machine of 16 GiB with 8 to spare, where the process has yet to touch 100 MiB.
class Headroom : public testing::Test {
 protected:
  Headroom() {
    write("proc/meminfo", "MemTotal: 16777216 kB\nMemFree: 1 kB\nMemAvailable:  8388608 kB\n");
    write("proc/thread-self/status", "Name:\tx\nRssAnon:\t  102400 kB\nVmData:\t  204800 kB\n");
  }
  ~Headroom() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }
  void write(const std::string& path, size_t number) const { write(path, std::to_string(number) + "\n"); }
  size_t left() const { return memory_left(root_.c_str()); }
  size_t installed() const { return memory_installed(root_.c_str()); }

 private:
  std::filesystem::path root_ = testing::TempDir() + "headroom-" + std::to_string(getpid());
};

TEST_F(Headroom, IsTheMachinesWithoutALimit) {
  write("proc/thread-self/cgroup", "0::/job\n");
  write("sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(left(), 8 * GiB - 100 * MiB);
  EXPECT_EQ(installed(), 16 * GiB);
}

TEST_F(Headroom, IsTheLeastOfAllAncestorsAndCountsFilesAsFree) {
  write("proc/thread-self/cgroup", "1:cpu:/other\n0::/user/job/step\n");
  write("sys/fs/cgroup/user/job/step/memory.max", 2 * GiB);
  write("sys/fs/cgroup/user/memory.max", 3 * GiB);
  write("sys/fs/cgroup/user/memory.current", 3 * GiB);
  write("sys/fs/cgroup/user/memory.stat", "anon 7\ninactive_file 536870912\nactive_file 536870912\n");
  EXPECT_EQ(left(), 1 * GiB - 100 * MiB);
  EXPECT_EQ(installed(), 2 * GiB);
}

TEST_F(Headroom, FindsAContainersLimitOfTheFirstVersion) {
  write("proc/thread-self/cgroup", "4:memory:/containers/abc\n0::/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", 512 * MiB);
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", 200 * MiB);
  EXPECT_EQ(left(), 212 * MiB);
}

TEST_F(Headroom, IgnoresASparseTable) {
  write("proc/thread-self/status", "Name:\tx\nRssAnon:\t 1 kB\nVmData:\t 17179869184 kB\n");
  EXPECT_EQ(left(), 8 * GiB);
}

}  // namespace
}  // namespace gpuvm::os
