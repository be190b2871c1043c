// The part of `gpuvm doctor` that talks to drivers. It runs as a program of its own, `gpuvm doctor-probe`, so
// that it can be put under the preload and a broken driver cannot take the doctor with it.
#pragma once

#include "cli/doctor/opencl.h"

namespace gpuvm::cli {

inline constexpr const char* probe_command = "doctor-probe";

// Prints JSON: what is installed, or, given a device's number, what the self-test measured there.
int probe(const std::vector<std::string>& words);

struct Measurement {
  double upload_rate, download_rate;  // bytes a second, when the host really makes and uses every page
  double round_trip_seconds;          // upload, kernel and download, with the host leaving the array alone
};

// Throws if a result is wrong.
Measurement self_test(cl_device_id device);

}  // namespace gpuvm::cli
