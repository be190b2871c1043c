// The results as a table, as CSV and as a plot.
#pragma once

#include <span>
#include <string>

#include "bench/comparison.h"

namespace bench {

void print_latest_round(const Comparison& comparison);
void print_table(std::span<const Comparison> comparisons);
void print_lowest_speedup(std::span<const Comparison> comparisons);

// These throw if a file cannot be read or written. Of two rows for one point, the later is plotted.
void write_csv(std::span<const Comparison> comparisons, const std::string& device, const std::string& path);
void plot_speedups(std::span<const std::string> csv_paths, const std::string& svg_path);

}  // namespace bench
