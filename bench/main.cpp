#include <CLI/CLI.hpp>

#include "bench/footprint.h"
#include "bench/measure.h"
#include "bench/report.h"
#include "bench/small_mallocs.h"
#include "bench/turns.h"

namespace bench {
namespace {

constexpr size_t smallest_swept = 64 * KiB, largest_swept = 4 * GiB, fewest_steps = 4, most_steps = 2000;

struct Options {
  std::vector<std::string> workloads, plotted;
  std::vector<size_t> sizes;
  unsigned steps = 0, rounds = 3;
  size_t volume = 2 * GiB;
  double budget = 600, wait = 5;
  bool cuda = false, sweep = false, memory = false, small_mallocs = false, without_tuned = false,
       without_expert = false;
  std::string policy = "auto", csv, svg;
};

void declare(CLI::App& app, Options& options) {
  std::vector<std::string> names;
  std::string legend = "Workloads:";
  for (const Workload& workload : workloads()) {
    names.emplace_back(workload.name);
    legend += "\n  " + names.back() + ": " + workload.description;
  }
  app.footer(legend + "\n\nGPUVM_TEST_PLATFORM chooses the OpenCL platform by a part of its name.");
  const CLI::Validator in_bytes = CLI::AsSizeValue(false);
  const CLI::Validator whole_kib(
      [](const std::string& text) {
        const size_t bytes = std::stoull(text);
        return bytes && bytes % KiB == 0 ? "" : "must be a whole number of KiB";
      },
      "");
  app.add_option("workloads", options.workloads, "Default: all of OpenCL's, or with --cuda all of CUDA's")
      ->transform(CLI::IsMember(names).description(""));
  app.add_flag("--cuda", options.cuda,
               "Run on the first CUDA device, if there is one. A cuda_ workload implies it");
  app.add_option("--sizes", options.sizes,
                 "Like 1M,256M. Default: 256M; 64M on a CPU and for frames, results and their kin; CUDA's have "
                 "their own")
      ->delimiter(',')
      ->transform(in_bytes.description(""))
      ->check(whole_kib);
  app.add_option("--steps", options.steps,
                 "Default: 200; 40 on a CPU and for frames, results and their kin; CUDA's have their own")
      ->check(CLI::PositiveNumber.description(""));
  app.add_option("--rounds", options.rounds, "Runs of each variant")
      ->check(CLI::PositiveNumber.description(""))
      ->capture_default_str();
  app.add_option("--budget", options.budget, "Seconds after which no further comparison starts")
      ->check(CLI::PositiveNumber.description(""))
      ->capture_default_str();
  app.add_option("--policy", options.policy, "For the runs under gpuvm")
      ->check(CLI::IsMember({"auto", "lazy", "off"}))
      ->capture_default_str();
  app.add_flag("--no-tuned", options.without_tuned, "Leave out the run with glibc's malloc tuned");
  app.add_flag("--no-expert", options.without_expert, "Leave out the expert's version");
  auto* sweep = app.add_flag("--sweep", options.sweep, "Sizes from 64K to 4G, with steps scaled to the size");
  app.add_option("--volume", options.volume, "Size times steps in a sweep, within 4 to 2000 steps. Default: 2G")
      ->transform(in_bytes.description(""))
      ->needs(sweep);
  app.add_option("--csv", options.csv, "Write the results here. Default in a sweep: sweep.csv");
  app.add_option("--svg", options.svg, "Plot them here. Default in a sweep: sweep.svg");
  app.add_option("--plot", options.plotted, "Run nothing; plot these CSV files together")
      ->check(CLI::ExistingFile);
  auto* memory =
      app.add_flag("--memory", options.memory, "Compare resident memory, in one run plain and one under gpuvm")
          ->excludes("--sweep", "--rounds", "--budget", "--csv", "--svg", "--plot");
  app.add_option("--wait", options.wait, "Seconds from the last free to the last look at the memory")
      ->check(CLI::Range(0.0, 600.0).description(""))
      ->capture_default_str()
      ->needs(memory);
  app.add_flag("--small-mallocs", options.small_mallocs,
               "Compare small mallocs after large transfers, in a pair of processes a round")
      ->excludes("workloads", "--sizes", "--steps", "--budget", "--sweep", "--csv", "--svg", "--plot",
                 "--memory");
}

void fill_in_defaults(Options& options) {
  if (options.svg.empty() && (options.sweep || !options.plotted.empty())) options.svg = "sweep.svg";
  if (!options.plotted.empty()) return;
  if (options.csv.empty() && !options.svg.empty()) options.csv = "sweep.csv";
  const auto on_cuda = [](const std::string& name) { return workload_named(name).on_cuda(); };
  options.cuda |= std::ranges::any_of(options.workloads, on_cuda);
  if (options.cuda &&
      (!std::ranges::all_of(options.workloads, on_cuda) || options.memory || options.small_mallocs))
    throw std::runtime_error("CUDA does not go with OpenCL's workloads, --memory or --small-mallocs");
  if (options.workloads.empty() && options.memory)
    options.workloads = {"frames", "frames_resized", "results", "results_kept"};
  if (options.workloads.empty()) {
    for (const Workload& workload : workloads()) {
      if (workload.on_cuda() == options.cuda && (!options.sweep || workload.swept))
        options.workloads.emplace_back(workload.name);
    }
  }
  if (options.sweep && options.sizes.empty()) {
    for (size_t bytes = smallest_swept; bytes <= largest_swept; bytes *= 4) options.sizes.push_back(bytes);
  }
}

size_t default_bytes(const Workload& workload) {
  if (workload.default_bytes) return workload.default_bytes;
  return device_is_cpu() ? 64 * MiB : 256 * MiB;
}

unsigned wanted_steps(const Options& options, const Workload& workload, size_t bytes) {
  if (options.steps) return options.steps;
  if (options.sweep) return std::clamp(options.volume / bytes, fewest_steps, most_steps);
  if (workload.default_steps) return workload.default_steps;
  return device_is_cpu() ? 40 : 200;
}

std::vector<Comparison> plan(const Options& options) {
  std::vector<Comparison> comparisons;
  for (size_t index = 0; index < std::max<size_t>(options.sizes.size(), 1); ++index) {
    for (const std::string& name : options.workloads) {
      const Workload& workload = workload_named(name);
      if (workload.fixed_bytes && index > 0) continue;
      const size_t wanted_bytes = options.sizes.empty() ? default_bytes(workload) : options.sizes[index];
      const size_t bytes = workload.fixed_bytes ? workload.fixed_bytes : wanted_bytes;
      const unsigned steps = allowed_steps(workload, bytes, wanted_steps(options, workload, wanted_bytes));
      comparisons.push_back({.workload = &workload, .bytes = bytes, .steps = steps, .too_large = steps == 0});
    }
  }
  return comparisons;
}

// Round by round, so that a short budget costs repetitions before it costs coverage.
void compare(const Options& options, const std::string& device) {
  std::vector<Comparison> comparisons = plan(options);
  double spent = 0;
  for (unsigned round = 0; round < options.rounds; ++round) {
    for (Comparison& comparison : comparisons) {
      if (spent > options.budget || comparison.too_large) continue;
      spent += seconds_of(
          [&] { comparison.add_round(options.policy, !options.without_tuned, !options.without_expert); });
      print_latest_round(comparison);
      if (!options.csv.empty()) write_csv(comparisons, device, options.csv);
    }
  }
  if (!options.without_tuned) printf("Tuned is a plain run with %s\n", malloc_tunables);
  print_table(comparisons);
  if (options.sweep) print_lowest_speedup(comparisons);
}

int run_command_line(int argc, char** argv) {
  Options options;
  CLI::App app("Runs each workload plain, with malloc tuned, under gpuvm and as an expert would write it.",
               "gpuvm-bench");
  declare(app, options);
  CLI11_PARSE(app, argc, argv);
  fill_in_defaults(options);
  if (options.plotted.empty()) {
    const std::string device = options.cuda ? cuda_device_name() : device_name();
    if (options.cuda && device.empty())
      return puts("CUDA's workloads: skipped, as there is no CUDA device.") < 0;
    printf("Device: %s. Policy: %s.\n", device.c_str(), options.policy.c_str());
    fflush(stdout);
    if (options.small_mallocs)
      compare_small_mallocs(options.policy, options.rounds);
    else if (options.memory)
      compare_footprints(plan(options), options.policy, options.wait);
    else
      compare(options, device);
    options.plotted = {options.csv};
  }
  if (!options.svg.empty()) plot_speedups(options.plotted, options.svg);
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (argc == 6 && argv[1] == bench::measure_option)
    bench::measure_and_print(argv + 2);
  else if (argc == 2 && argv[1] == bench::serve_option)
    bench::serve_small_mallocs();
  else if (argc == 8 && argv[1] == bench::footprint_option)
    bench::measure_footprint_and_print(argv + 2);
  else
    return bench::run_command_line(argc, argv);
  return 0;
} catch (const std::exception& error) {
  fprintf(stderr, "gpuvm-bench: %s\n", error.what());
  return 1;
}
