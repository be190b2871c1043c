// `gpuvm doctor`: describes the machine, and has the probe test each device.
#include <fmt/core.h>
#include <sys/utsname.h>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/messages.h"
#include "cli/preload.h"
#include "os/pages.h"
#include "os/settings.h"
#include "stats/summary.h"

namespace gpuvm::cli {
namespace {

void print(std::string_view label, std::string_view text) {
  fmt::print("{:19}{}\n", label, printable(text));
  fflush(stdout);
}

std::string text_at(const Json& object, const char* key) { return object.at(key).get<std::string>(); }

std::string describe_publisher() {
  if (settings.publisher == Publisher::stop) return "stop, as asked";
  const Range page = Range::of(os::map(os::page_size()), os::page_size());
  const os::Moved moved = os::move_aside(page);
  os::unmap(page);
  if (moved.error != os::MoveError::none)
    return "stop, because this version of Linux cannot move pages aside (5.7 can)";
  os::unmap(moved.pages);
  return "remap";
}

std::string describe_path(const Json& device, const Counters& counters) {
  if (counters[Counter::pinned_moved] > 0) return "the program's own pages, pinned";
  if (device.at("shares_memory"))
    return "plain copies: this device uses the host's memory, so expect little gain";
  return "staging buffers, filled by several threads; no pages were pinned";
}

// What only CUDA tells about a device.
void print_cuda_traits(const Json& device, bool auto_defers) {
  if (device.at("reaches_ordinary_memory") && !auto_defers)
    print("  Default policy", "direct copies, none deferred: kernels on this device can reach ordinary memory");
  print("  Failed kernels",
        device.at("exports_memory")
            ? "results that were already downloaded survive them"
            : "would lose results, as this device cannot export memory, so no copy is deferred");
}

struct Api {
  const char* name;
  const char* checker;  // a program that shows whether its driver works
};
constexpr Api cuda_api{"CUDA", "nvidia-smi"}, opencl_api{"OpenCL", "clinfo"};

class Doctor {
 public:
  explicit Doctor(const Variables& settings) : settings_(settings) {}

  // Returns the exit status.
  int examine() {
    examine_host();
    if (const auto inventory = list_devices(cuda_api)) examine_cuda(*inventory);
    if (const auto inventory = list_devices(opencl_api)) examine_opencl(*inventory);
    // One API is enough.
    if (!has_device_) problems_.insert(problems_.end(), remedies_.begin(), remedies_.end());
    fmt::print("\n{}", problems_.empty() ? "Everything works.\n" : "");
    for (const std::string& problem : problems_) print("Problem:", problem);
    return problems_.empty() ? 0 : 1;
  }

 private:
  void examine_host() {
    utsname system{};
    uname(&system);
    print("gpuvm", GPUVM_VERSION);
    print("System", fmt::format("{} {}", system.sysname, system.release));
    print("Publisher", describe_publisher());
    try {
      print("Preload library", find_preload_library().string());
      has_library_ = true;
    } catch (const Failure& failure) {
      problems_.push_back(std::string(failure.what()) + ". Run make, or install gpuvm again.");
    }
  }

  std::optional<Json> list_devices(const Api& api) {
    fmt::print("\n");
    return run_probe(api, {}, {}, fmt::format("listing the {} devices", api.name));
  }

  void examine_cuda(const Json& inventory) {
    if (!inventory.contains("driver")) {
      print("CUDA driver", "none");
      remedies_.emplace_back("CUDA has no driver, libcuda.so.1. For an NVIDIA GPU, install NVIDIA's driver.");
      return;
    }
    constexpr int oldest_version = 11020;
    const int version = inventory.at("version");
    print("CUDA driver",
          fmt::format("{}, for CUDA {}.{}", text_at(inventory, "driver"), version / 1000, version % 1000 / 10));
    if (inventory.contains("error")) {
      problems_.push_back(fmt::format("the CUDA driver cannot start: {}. Check it with nvidia-smi.",
                                      text_at(inventory, "error")));
    } else if (inventory.at("devices").empty()) {
      print("CUDA devices", "none");
      remedies_.emplace_back(
          "CUDA has no device. Check nvidia-smi, CUDA_VISIBLE_DEVICES, and that a container was given the "
          "GPU.");
    } else if (version < oldest_version) {
      problems_.emplace_back("gpuvm needs a driver for CUDA 11.2 or later. Update NVIDIA's driver.");
    } else {
      int number = 0;
      for (const Json& device : inventory.at("devices")) examine_device(cuda_api, device, number++);
    }
  }

  void examine_opencl(const Json& inventory) {
    if (!inventory.contains("loader")) {
      print("OpenCL loader", "none");
      remedies_.emplace_back(
          "libOpenCL.so.1 cannot be loaded. For OpenCL, install a loader: ocl-icd-libopencl1.");
      return;
    }
    print("OpenCL loader", text_at(inventory, "loader"));
    int number = 0;
    for (const Json& platform : inventory.at("platforms")) {
      fmt::print("\n");
      print("Platform", text_at(platform, "name") + ", " + text_at(platform, "version"));
      for (const Json& device : platform.at("devices")) examine_device(opencl_api, device, number++);
    }
    if (number > 0) return;
    print("OpenCL devices", "none");
    remedies_.emplace_back(
        "OpenCL has no device. Install your GPU's driver, or pocl-opencl-icd for the CPU. The loader "
        "looks for drivers in /etc/OpenCL/vendors, or where OCL_ICD_VENDORS says.");
  }

  void examine_device(const Api& api, const Json& device, int number) {
    has_device_ = true;
    print(fmt::format("{} device {}", api.name, number),
          fmt::format("{}, {}{}", text_at(device, "name"), format_bytes(device.at("memory")),
                      device.contains("driver") ? ", driver " + text_at(device, "driver") : ""));
    if (has_library_) test_device(api, device, std::to_string(number));
  }

  void test_device(const Api& api, const Json& device, const std::string& number) {
    const std::string test = fmt::format("the self-test on {} device {}", api.name, number);
    print("  64 MiB",
          fmt::format("{:>12}{:>12}{:>14}{:>13}", "upload", "download", "round trip", "bytes moved"));
    const auto plain = run_probe(api, {number}, {}, test + ", without gpuvm,");
    if (!plain) return;
    print_rates("  plain", *plain, 1);

    std::string path;
    bool auto_defers = false;
    const bool can_defer = device.value("exports_memory", true);
    for (const std::string& policy : can_defer ? Words{"auto", "lazy"} : Words{"auto"}) {
      settings_["GPUVM_POLICY"] = policy;
      Preload preload(tool_, settings_);
      preload.share_counters();
      const auto measured =
          run_probe(api, {number}, preload.variables(), fmt::format("{}, with --policy {},", test, policy));
      if (!measured) return;
      const Counters& counters = preload.counters();
      if (counters.bytes_requested() == 0 ||
          (policy == "lazy" && counters.bytes_moved() >= counters.bytes_requested())) {
        print_summary(counters);
        problems_.push_back(test + " was right, but gpuvm saved no transfer in it.");
        return;
      }
      print_rates(
          "  --policy " + policy, *measured,
          static_cast<double>(counters.bytes_moved()) / static_cast<double>(counters.bytes_requested()));
      if (policy == "lazy") continue;
      path = describe_path(device, counters);
      auto_defers = counters[Counter::deferred] > 0;
    }
    print("  Transfer path", path);
    if (&api == &cuda_api) print_cuda_traits(device, auto_defers);
    print("  Self-test", "passed");
  }

  static void print_rates(const std::string& label, const Json& measured, double share_moved) {
    const auto figure = [&](const char* key) { return measured.at(key).get<double>(); };
    print(label,
          fmt::format("{:7.1f} GB/s{:7.1f} GB/s{:11.2f} ms{:12.0f}%", figure("upload_rate") / 1e9,
                      figure("download_rate") / 1e9, figure("round_trip_seconds") * 1e3, share_moved * 100));
  }

  std::optional<Json> run_probe(const Api& api, Words words, const Variables& variables,
                                const std::string& purpose) {
    words.insert(words.begin(), {tool_, probe_command, api.name});
    const Descriptor answer = nameless_file();
    const Outcome outcome =
        Supervisor().run({.command = words, .variables = variables, .output = answer.number()});
    if (outcome.interruption) Ending{.signal = outcome.interruption}.exit_likewise();
    if (outcome.ending == Ending{}) return Json::parse(answer.read_at(0));
    problems_.push_back(fmt::format(
        "{} failed: {}. {}", purpose, outcome.ending.signal == SIGALRM ? "it hung" : outcome.ending.describe(),
        variables.empty() ? fmt::format("Check the driver, for example with {}.", api.checker)
                          : "Do not use gpuvm with this device."));
    return {};
  }

  const std::string tool_ = std::filesystem::read_symlink("/proc/self/exe");
  Variables settings_;
  bool has_library_ = false, has_device_ = false;
  std::vector<std::string> problems_;
  std::vector<std::string> remedies_;  // for each API that has no device
};

}  // namespace

int doctor(const Arguments& arguments) { return Doctor(arguments.settings).examine(); }

}  // namespace gpuvm::cli
