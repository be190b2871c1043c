// The files that --report and --trace write. docs/reports.md describes them.
#pragma once

#include "cli/report/finished_run.h"
#include "cli/report/reader.h"
#include "cli/report/symbols.h"

namespace gpuvm::cli {

inline constexpr std::string_view trace_start = R"({"displayTimeUnit":"ms","traceEvents":[)";

using Sink = std::function<void(std::string_view)>;

// These two give valid JSON with no '<' in it, so that it can stand inside a page.
std::string json_report(const FinishedRun& run, Symbols& symbols);
void write_trace(const FinishedRun& run, Symbols& symbols, const Sink& write);

// The report's sentences on time.
std::vector<std::string> lines_on_time(const std::string& json);

std::string html_report(const std::string& json);

// Whether the file is one that some version of these functions wrote.
bool is_report_or_trace(const std::string& path);

}  // namespace gpuvm::cli
