#include "model/property.h"

#include <rapidcheck/Assertions.h>
#include <rapidcheck/Check.h>
#include <rapidcheck/Gen.h>
#include <rapidcheck/gen/Container.h>
#include <rapidcheck/gen/Numeric.h>
#include <rapidcheck/gen/Transform.h>

#include <cinttypes>
#include <cstdarg>

#include "support/harness/case.h"

namespace model {
namespace {

const support::Suite suite(support::mode::plain | support::mode::linked | support::mode::preloaded |
                           support::mode::cuda_program);

thread_local std::string story;

}  // namespace

void tell(const char* format, ...) {
  std::array<char, 256> line{};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);
  story.append(line.data()).append("\n");
}

void check_sequences(std::unique_ptr<Machine> (*start)(), unsigned sequences) {
  setenv("RC_PARAMS", ("seed=1 max_size=120 max_success=" + std::to_string(sequences)).c_str(), 0);
  const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange<uint16_t>(0, UINT16_MAX));
  const auto sequence =
      rc::gen::container<std::vector<Dice::Numbers>>(rc::gen::container<Dice::Numbers>(number));
  uint64_t operations = 0;
  REQUIRE(rc::check([&] {
    const std::vector<Dice::Numbers> steps = *sequence;
    story.clear();
    try {
      const std::unique_ptr<Machine> machine = start();
      for (const Dice::Numbers& numbers : steps) {
        Dice dice(numbers);
        machine->step(dice);
      }
      tell("check everything");
      machine->check_everything();
      operations += steps.size();
    } catch (const Mismatch& mismatch) {
      RC_FAIL(story + mismatch.what());
    }
  }));
  const auto counted = support::Counters::now();
  printf("%" PRIu64 " operations, %" PRIu64 " faults, %" PRIu64 " evictions, %" PRIu64 " bytes pinned\n",
         operations, counted.faults, counted.evictions, counted.pinned);
}

}  // namespace model
