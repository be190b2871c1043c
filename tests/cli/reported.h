#pragma once

#include "cli/json.h"
#include "tool.h"

namespace cli_test {

using gpuvm::cli::Json;

// A run with a report and a trace.
struct Reported {
  explicit Reported(const Words& command, const Words& environment = {"GPUVM_POLICY=lazy"}) {
    Words arguments{"run", "--report", scratch.path("r.json"), "--trace", scratch.path("t"), "--"};
    arguments.insert(arguments.end(), command.begin(), command.end());
    outcome = gpuvm(arguments, environment);
    report = Json::parse(scratch.read("r.json"));
  }

  uint64_t total(const char* key) const { return report.at("totals").at(key); }

  // The one site at the line that the program printed.
  Json site(const std::string& function, const std::string& call) const {
    const std::string label = function + " " + call + " ";
    std::vector<Json> found;
    for (const Json& site : report.at("sites"))
      if (outcome.output.find(label + site.at("line").dump() + "\n") != std::string::npos)
        found.push_back(site);
    EXPECT_EQ(found.size(), 1) << function << " " << call << "\n" << report.at("sites").dump(1);
    return found.at(0);
  }

  Scratch scratch;
  Outcome outcome;
  Json report;
};

}  // namespace cli_test
