// A program with an MPI linked into it, of which nothing shows in its symbols. MARK is a text of that MPI's.
#include <cstdio>
#include <string>

#include "support/harness/scene.h"

using namespace support;

int main(int argc, char** argv) {
  REQUIRE(argc == 2 && puts(MARK) >= 0);
  const Scene scene;
  REQUIRE(holds(scene.produce(scene.words, 1), 1));
  if (argv[1] == std::string("alone"))
    REQUIRE_IF_LAZY(Counters::now().deferred, >, 0);
  else
    REQUIRE_THAT(Counters::now().deferred + Counters::now().faults, ==, 0);
}
