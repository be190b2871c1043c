// Clocks, medians and the host's passes over arrays.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "support/device.h"

namespace bench {

using namespace support;

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Each word has its own odd weight, so no single wrong or misplaced word goes unnoticed.
inline uint64_t weighted_sum(ConstWords words) {
  uint64_t sum = 0;
  Word weight = 1;
  for (const Word word : words) {
    sum += uint64_t{word} * weight;
    weight += 2;
  }
  return sum;
}

// The two passes over a frame multiply nothing, so that they run at the speed of memory and do not hide the
// transfers.
inline void write_input(Words input, Word first) {
  for (Word& word : input) word = first++;
}

inline uint64_t digest_with(uint64_t earlier, ConstWords result) {
  Word sum = 0, position = 0;
  for (const Word word : result) sum += word ^ position++;
  return earlier * 31 + sum;
}

inline std::string device_name() {
  char name[256] = {};
  REQUIRE_CL(clGetDeviceInfo(platform_devices().front(), CL_DEVICE_NAME, sizeof name - 1, name, nullptr));
  return name;
}

inline bool device_is_cpu() {
  return info<cl_device_type>(clGetDeviceInfo, platform_devices().front(), CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
}

inline std::string size_text(size_t bytes) {
  if (bytes % GiB == 0) return std::to_string(bytes / GiB) + " GiB";
  if (bytes % MiB == 0) return std::to_string(bytes / MiB) + " MiB";
  return std::to_string(bytes / KiB) + " KiB";
}

}  // namespace bench
