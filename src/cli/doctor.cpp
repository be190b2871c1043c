// `gpuvm doctor`: describes the machine, and has the probe test each device.
#include <fmt/core.h>
#include <sys/utsname.h>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/messages.h"
#include "cli/preload.h"
#include "os/pages.h"
#include "os/settings.h"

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

class Doctor {
 public:
  explicit Doctor(const Variables& settings) : settings_(settings) {}

  // Returns the exit status.
  int examine() {
    examine_host();
    if (const auto inventory = run_probe({}, {}, "listing the OpenCL devices")) examine_drivers(*inventory);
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

  void examine_drivers(const Json& inventory) {
    if (!inventory.contains("loader")) {
      problems_.emplace_back("libOpenCL.so.1 cannot be loaded. Install an OpenCL loader: ocl-icd-libopencl1.");
      return;
    }
    print("OpenCL loader", text_at(inventory, "loader"));
    int number = 0;
    for (const Json& platform : inventory.at("platforms")) {
      fmt::print("\n");
      print("Platform", text_at(platform, "name") + ", " + text_at(platform, "version"));
      for (const Json& device : platform.at("devices")) {
        print(fmt::format("Device {}", number),
              fmt::format("{}, {}, driver {}", text_at(device, "name"), format_bytes(device.at("memory")),
                          text_at(device, "driver")));
        if (has_library_) examine_device(device, std::to_string(number));
        ++number;
      }
    }
    if (number == 0)
      problems_.emplace_back(
          "OpenCL has no device. Install your GPU's driver, or pocl-opencl-icd for the CPU. The loader "
          "looks for drivers in /etc/OpenCL/vendors, or where OCL_ICD_VENDORS says.");
  }

  void examine_device(const Json& device, const std::string& number) {
    const std::string test = "the self-test on device " + number;
    print("  64 MiB",
          fmt::format("{:>12}{:>12}{:>14}{:>13}", "upload", "download", "round trip", "bytes moved"));
    const auto plain = run_probe({number}, {}, test + ", without gpuvm,");
    if (!plain) return;
    print_rates("  plain", *plain, 1);

    std::string path;
    for (const std::string policy : {"auto", "lazy"}) {
      settings_["GPUVM_POLICY"] = policy;
      Preload preload(tool_, settings_);
      preload.share_counters();
      const auto measured =
          run_probe({number}, preload.variables(), fmt::format("{}, with --policy {},", test, policy));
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
      if (path.empty()) path = describe_path(device, counters);
    }
    print("  Transfer path", path);
    print("  Self-test", "passed");
  }

  static void print_rates(const std::string& label, const Json& measured, double share_moved) {
    const auto figure = [&](const char* key) { return measured.at(key).get<double>(); };
    print(label,
          fmt::format("{:7.1f} GB/s{:7.1f} GB/s{:11.2f} ms{:12.0f}%", figure("upload_rate") / 1e9,
                      figure("download_rate") / 1e9, figure("round_trip_seconds") * 1e3, share_moved * 100));
  }

  std::optional<Json> run_probe(Words words, const Variables& variables, const std::string& purpose) {
    words.insert(words.begin(), {tool_, probe_command});
    const Descriptor answer = nameless_file();
    const Outcome outcome =
        Supervisor().run({.command = words, .variables = variables, .output = answer.number()});
    if (outcome.interruption) Ending{.signal = outcome.interruption}.exit_likewise();
    if (outcome.ending == Ending{}) return Json::parse(answer.read_at(0));
    problems_.push_back(fmt::format("{} failed: {}. {}", purpose,
                                    outcome.ending.signal == SIGALRM ? "it hung" : outcome.ending.describe(),
                                    variables.empty() ? "Check the driver, for example with clinfo."
                                                      : "Do not use gpuvm with this device."));
    return {};
  }

  const std::string tool_ = std::filesystem::read_symlink("/proc/self/exe");
  Variables settings_;
  bool has_library_ = false;
  std::vector<std::string> problems_;
};

}  // namespace

int doctor(const Arguments& arguments) { return Doctor(arguments.settings).examine(); }

}  // namespace gpuvm::cli
