// Runs each part of programs/bindings.cpp, which checks its own values and counters, under both standards.
#include <gtest/gtest.h>

#include "support/process.h"

namespace {

void expect_part(const std::string& part) {
  for (const std::string standard : {"17", "20"}) {
    const support::Outcome outcome = support::run({{support::build_path("bin/bindings-cpp" + standard), part}});
    EXPECT_EQ(outcome.exit_status, 0) << outcome.describe();
    EXPECT_NE(outcome.output.find("ok as C++" + standard), std::string::npos) << outcome.describe();
  }
}

TEST(bindings, launch_takes_up_to_three_dimensions) { expect_part("shapes"); }
TEST(bindings, a_bad_size_is_named_and_discards_nothing) { expect_part("bad_shapes"); }
TEST(bindings, objects_of_opencl_hpp_serve_as_handles) { expect_part("objects"); }
TEST(bindings, post_copy_gets_a_span) { expect_part("post_copy"); }

}  // namespace
