// Speed-up against size, both on logarithmic scales, with one line for each workload.
#include <cmath>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>

#include "bench/measure.h"
#include "bench/report.h"

namespace bench {
namespace {

constexpr double left = 70, right = 690, top = 50, bottom = 400;
constexpr std::array colours{"#0072b2", "#56b4e9", "#009e73", "#e69f00", "#cc79a7", "#d55e00",
                             "#000000", "#999933", "#882255", "#332288", "#888888"};

struct Results {
  std::map<std::string, std::map<size_t, double>> speedups;
  std::string device;
};

void read_csv(const std::string& path, Results& into) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) throw std::runtime_error("cannot read " + path);
  for (int number = 2; std::getline(file, line); ++number) {
    std::istringstream fields(line);
    std::string workload;
    size_t bytes = 0;
    double speedup = 0;
    char comma = 0;
    std::getline(fields, workload, ',') >> bytes >> comma >> speedup >> comma;
    if (!std::getline(fields, into.device, ',') || bytes == 0 || !(speedup > 0))
      throw std::runtime_error(path + ", line " + std::to_string(number) + ": not a row of results");
    into.speedups[workload][bytes] = speedup;
  }
}

struct Axis {
  double low, high, from, to;

  void include(double value) { low = std::min(low, value), high = std::max(high, value); }
  double at(double value) const { return from + (to - from) * std::log(value / low) / std::log(high / low); }
};

void draw_text(std::ostream& svg, double x, double y, const char* anchor, const std::string& text) {
  svg << "<text x='" << x << "' y='" << y << "' text-anchor='" << anchor << "'>";
  for (const char letter : text) {
    if (letter == '<' || letter == '&')
      svg << "&#" << int{letter} << ';';
    else
      svg << letter;
  }
  svg << "</text>\n";
}

void draw_line(std::ostream& svg, double x1, double y1, double x2, double y2, const char* colour,
               int width = 1) {
  svg << "<path d='M" << x1 << ' ' << y1 << 'L' << x2 << ' ' << y2 << "' stroke='" << colour
      << "' stroke-width='" << width << "'/>\n";
}

void draw_grid(std::ostream& svg, const Axis& sizes, const Axis& speedups) {
  for (auto bytes = static_cast<size_t>(sizes.low); static_cast<double>(bytes) <= sizes.high; bytes *= 4) {
    const double x = sizes.at(static_cast<double>(bytes));
    draw_line(svg, x, top, x, bottom, "#eee");
    draw_text(svg, x, bottom + 20, "middle", size_text(bytes));
  }
  for (const double tick : {0.1, 0.2, 0.5, 1., 2., 5., 10., 20., 50., 100., 200., 500., 1000.}) {
    if (tick < speedups.low || tick > speedups.high) continue;
    draw_line(svg, left, speedups.at(tick), right, speedups.at(tick), tick == 1 ? "#555" : "#ddd");
    std::ostringstream label;
    label << tick << "×";
    draw_text(svg, left - 8, speedups.at(tick) + 4, "end", label.str());
  }
  draw_text(svg, (left + right) / 2, bottom + 44, "middle", "Size of the array");
}

}  // namespace

void plot_speedups(std::span<const std::string> csv_paths, const std::string& svg_path) {
  Results results;
  for (const std::string& path : csv_paths) read_csv(path, results);
  if (results.speedups.empty()) throw std::runtime_error("there are no results to plot");
  Axis sizes{HUGE_VAL, 0, left, right}, speedups{0.5, 2, bottom, top};
  for (const auto& [workload, points] : results.speedups) {
    for (const auto& [bytes, speedup] : points) {
      sizes.include(static_cast<double>(bytes));
      speedups.include(speedup);
    }
  }
  sizes.include(4 * sizes.low);

  std::ofstream svg(svg_path);
  svg << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 870 460' font-family='sans-serif' "
         "font-size='13'>\n"
         "<rect width='870' height='460' fill='white'/>\n";
  draw_text(svg, left, 26, "start", "Speed-up of gpuvm over a plain run, on " + results.device);
  draw_grid(svg, sizes, speedups);
  for (size_t index = 0; const auto& [workload, points] : results.speedups) {
    const char* colour = colours[index % colours.size()];
    const double legend_y = top + 22.0 * static_cast<double>(index++);
    draw_line(svg, right + 20, legend_y, right + 44, legend_y, colour, 3);
    draw_text(svg, right + 52, legend_y + 4, "start", workload);
    std::ostringstream corners;
    for (const auto& [bytes, speedup] : points) {
      const double x = sizes.at(static_cast<double>(bytes)), y = speedups.at(speedup);
      corners << x << ',' << y << ' ';
      svg << "<circle cx='" << x << "' cy='" << y << "' r='3' fill='" << colour << "'/>\n";
    }
    svg << "<polyline fill='none' stroke-width='2' stroke='" << colour << "' points='" << corners.str()
        << "'/>\n";
  }
  if (!(svg << "</svg>\n").flush()) throw std::runtime_error("cannot write " + svg_path);
}

}  // namespace bench
