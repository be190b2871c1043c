// For memory that Linux or a device may use at any time.
#pragma once

#include "support/harness/scene.h"

namespace support {

// A transfer into the words is not deferred, while one into a new array still is.
inline void require_left_alone(const Scene& scene, Words words) {
  const Counters before = Counters::now();
  REQUIRE(holds(scene.produce(words, 91), 91));
  REQUIRE_THAT(before.since().deferred + before.since().faults, ==, 0);
  Scene other = scene;
  other.words = heap_words(array_bytes);
  REQUIRE(holds(other.defer(92), 92));
}

// An array that a case does not touch, and that must stay on the device.
class Bystander {
 public:
  explicit Bystander(const Scene& scene) : scene_(scene) {
    scene_.words = heap_words(array_bytes);
    scene_.defer(93);
  }

  void require_deferred() const {
    const Counters before = Counters::now();
    REQUIRE(holds(scene_.words, 93));
    REQUIRE_IF_LAZY(before.since().downloaded, >=, array_bytes - edge_bytes);
  }

 private:
  Scene scene_;
};

}  // namespace support
