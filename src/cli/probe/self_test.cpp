#include "cli/probe/self_test.h"

#include <algorithm>
#include <vector>

#include "cli/messages.h"
#include "os/thread.h"

namespace gpuvm::cli {
namespace {

// The array on both sides, and what it must hold: index * scale + offset.
class Rig {
 public:
  explicit Rig(DeviceArray& device) : device_(device) {}

  void rewrite() {
    scale_ = 1;
    const uint32_t offset = ++offset_;
    for (size_t index = 0; index < DeviceArray::words; ++index) host_[index] = index + offset;
  }
  void upload() { device_.upload(host_.data()); }
  void step() {
    scale_ *= 5;
    offset_ = 5 * offset_ + 7;
    device_.stir();
  }
  void download() { device_.download(host_.data()); }
  void check_every(uint32_t stride) const {
    for (uint32_t index = 0; index < DeviceArray::words; index += stride)
      if (host_[index] != index * scale_ + offset_)
        throw Failure(tool_failed, "word " + std::to_string(index) + " of a result is wrong");
  }

 private:
  DeviceArray& device_;
  std::vector<uint32_t> host_ = std::vector<uint32_t>(DeviceArray::words);
  uint32_t scale_ = 1, offset_ = 0;
};

class Stopwatch {
 public:
  template <class Job>
  void time(Job job) {
    const uint64_t begin = os::now_ns();
    job();
    seconds_.push_back(static_cast<double>(os::now_ns() - begin) / 1e9);
  }
  double median() {
    std::sort(seconds_.begin(), seconds_.end());
    return seconds_[seconds_.size() / 2];
  }

 private:
  std::vector<double> seconds_;
};

}  // namespace

Json self_test(DeviceArray& array) {
  constexpr int rounds = 15;
  constexpr uint32_t words_in_page = 1024;
  Rig rig(array);
  Stopwatch round_trips, uploads, downloads;
  rig.rewrite();
  for (int round = 0; round < rounds; ++round)
    round_trips.time([&] {
      rig.upload();
      rig.step();
      rig.download();
    });
  rig.check_every(1);

  for (int round = 0; round < rounds; ++round) {
    rig.rewrite();
    uploads.time([&] { rig.upload(); });
    rig.step();
    downloads.time([&] {
      rig.download();
      rig.check_every(words_in_page);
    });
  }
  rig.check_every(1);
  return {{"upload_rate", DeviceArray::bytes / uploads.median()},
          {"download_rate", DeviceArray::bytes / downloads.median()},
          {"round_trip_seconds", round_trips.median()}};
}

}  // namespace gpuvm::cli
