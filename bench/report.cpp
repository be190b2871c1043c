#include "bench/report.h"

#include <cmath>
#include <cstdio>
#include <fstream>
#include <stdexcept>

#include "bench/measure.h"

namespace bench {
namespace {

void print_cell(double value, const char* unit, int decimals) {
  if (std::isnan(value))
    printf(" %10s", "-");
  else
    printf(" %8.*f%-2s", decimals, value, unit);
}

void print_row(const Comparison& row) {
  printf("%-16s %8s %6u %6zu", row.workload->name, size_text(row.bytes).c_str(), row.steps, row.rounds());
  if (!row.rounds()) {
    puts(row.too_large ? "  too large for the device or the host" : "  no time left");
    return;
  }
  for (const Variant variant : all_variants) print_cell(row.median_of(variant), " s", 4);
  print_cell(row.speedup(), "x", 2);
  print_cell(row.median_of(tuned) / row.median_of(with_gpuvm), "x", 2);
  print_cell(100 * row.median_of(expert) / row.median_of(with_gpuvm), "%", 0);
  printf(" %8.1f MiB\n", static_cast<double>(row.samples[with_gpuvm].back().bytes_moved) / MiB);
}

void print_rates(const Comparison& row) {
  printf("%s at %s, GB/s within the transfer calls:", row.workload->name, size_text(row.bytes).c_str());
  for (const Variant variant : all_variants) {
    if (!row.samples[variant].empty())
      printf("  %s %.1f", variant_names[variant], row.median_of(variant, &Sample::transfer_rate) / 1e9);
  }
  puts("");
}

}  // namespace

void print_latest_round(const Comparison& comparison) {
  if (comparison.too_large) return;
  fprintf(stderr, "round %zu: %s at %s:", comparison.rounds(), comparison.workload->name,
          size_text(comparison.bytes).c_str());
  for (const Variant variant : all_variants) {
    const std::vector<Sample>& samples = comparison.samples[variant];
    if (!samples.empty()) fprintf(stderr, "  %s %.4f s", variant_names[variant], samples.back().seconds);
  }
  fputs("\n", stderr);
}

void print_table(std::span<const Comparison> comparisons) {
  puts("\nMedians. Speed-up is plain / gpuvm, and the next two are tuned / gpuvm and expert / gpuvm.");
  puts("All results were equal.");
  printf("%-16s %8s %6s %6s", "workload", "size", "steps", "rounds");
  for (const char* name : variant_names) printf(" %10s", name);
  printf(" %10s %10s %10s %12s\n", "speed-up", "over tuned", "of expert", "gpuvm moved");
  for (const Comparison& row : comparisons) print_row(row);
  for (const Comparison& row : comparisons) {
    if (row.workload->needs_every_byte && row.rounds()) print_rates(row);
  }
}

void print_lowest_speedup(std::span<const Comparison> comparisons) {
  const Comparison* lowest = nullptr;
  for (const Comparison& row : comparisons) {
    if (row.rounds() && (!lowest || row.speedup() < lowest->speedup())) lowest = &row;
  }
  if (lowest)
    printf("Lowest speed-up: %.2fx, %s at %s\n", lowest->speedup(), lowest->workload->name,
           size_text(lowest->bytes).c_str());
}

void write_csv(std::span<const Comparison> comparisons, const std::string& device, const std::string& path) {
  std::string device_field = device;
  std::erase_if(device_field, [](char letter) { return letter == ',' || letter == '"'; });
  std::ofstream file(path);
  file << "workload,bytes,speedup,device,steps,rounds,plain_seconds,gpuvm_seconds,expert_seconds,gpuvm_bytes_"
          "moved,tuned_seconds\n";
  for (const Comparison& row : comparisons) {
    if (!row.rounds()) continue;
    file << row.workload->name << ',' << row.bytes << ',' << row.speedup() << ',' << device_field << ','
         << row.steps << ',' << row.rounds();
    for (const Variant variant : {plain, with_gpuvm, expert}) {
      file << ',';
      if (!row.samples[variant].empty()) file << row.median_of(variant);
    }
    file << ',' << row.samples[with_gpuvm].back().bytes_moved << ',';
    if (!row.samples[tuned].empty()) file << row.median_of(tuned);
    file << '\n';
  }
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

}  // namespace bench
