// Third-party programs, unmodified: each must print the same under `gpuvm run` as without it.
#include <gtest/gtest.h>

#include <cmath>

#include "support/process.h"

namespace {

using Arguments = std::vector<std::string>;

support::Outcome run_to_the_end(const Arguments& arguments) {
  support::Outcome outcome = support::run({arguments, {"PYOPENCL_NO_CACHE=1", "GPUVM_QUIET"}, 180});
  EXPECT_EQ(outcome.exit_status, 0) << arguments.front() << " " << outcome.describe();
  return outcome;
}

// From the summary: "gpuvm: N bytes (...) asked for, M bytes (...) moved, ...".
double share_moved(const std::string& errors) {
  const std::string opening = "gpuvm: ", middle = " asked for, ";
  const size_t split = errors.rfind(middle);
  if (split == std::string::npos) return NAN;
  return std::stod(errors.substr(split + middle.size())) /
         std::stod(errors.substr(errors.rfind(opening, split) + opening.size()));
}

void expect_same_output(const Arguments& program, double most_moved_when_lazy) {
  const std::string expected = run_to_the_end(program).output;
  ASSERT_NE(expected, "") << "scripts/setup test-full installs the program";
  for (const auto& [policy, publisher] : {std::pair{"lazy", "remap"}, {"lazy", "stop"}, {"auto", "remap"}}) {
    SCOPED_TRACE(std::string(policy) + ", " + publisher);
    Arguments arguments{
        support::build_path("bin/gpuvm"), "run", "--policy", policy, "--publisher", publisher, "--"};
    arguments.insert(arguments.end(), program.begin(), program.end());
    const support::Outcome outcome = run_to_the_end(arguments);
    EXPECT_EQ(outcome.output, expected);
    if (policy == std::string("lazy")) {
      EXPECT_LE(share_moved(outcome.errors), most_moved_when_lazy) << outcome.errors;
    }
  }
}

// The distribution's interpreter is the one that sees its packages.
Arguments python(const std::string& script) {
  return {"/usr/bin/python3", support::build_path("lib/helpers/" + script)};
}

// At this width ffmpeg pads no rows. Frames with gaps would be passed through.
Arguments ffmpeg(const std::string& filters) {
  return {"ffmpeg",
          "-nostdin",
          "-loglevel",
          "error",
          "-init_hw_device",
          "opencl=device:0.0",
          "-filter_hw_device",
          "device",
          "-f",
          "lavfi",
          "-i",
          "mandelbrot=size=1024x600:maxiter=40",
          "-frames:v",
          "6",
          "-vf",
          filters,
          "-f",
          "framecrc",
          "-"};
}

TEST(PyOpenCL, Solver) { expect_same_output(python("pyopencl_solver.py"), 0.15); }

TEST(OpenCV, Frames) { expect_same_output(python("opencv_frames.py"), 0.3); }

// Of the four transfers of each frame, the middle two are needless but for the rows of the box.
TEST(Ffmpeg, HostFilterBetweenDeviceFilters) {
  expect_same_output(ffmpeg("format=rgba,hwupload,dilation_opencl,hwdownload,format=rgba,"
                            "drawbox=h=8:color=blue:thickness=fill,format=rgba,hwupload,dilation_opencl,"
                            "hwdownload,format=rgba"),
                     0.75);
}

TEST(Ffmpeg, PlanarFrames) {
  expect_same_output(ffmpeg("format=yuv420p,hwupload,hwdownload,format=yuv420p,hwupload,dilation_opencl,"
                            "hwdownload,format=yuv420p"),
                     0.85);
}

}  // namespace
