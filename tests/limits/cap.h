#pragma once

#include <sys/resource.h>

#include "support/require.h"

namespace support {

// Until it ends, the process may have no more than this.
class Cap {
 public:
  Cap(int resource, size_t most) : resource_(resource) {
    REQUIRE(getrlimit(resource, &before_) == 0);
    const rlimit wanted{most, before_.rlim_max};
    REQUIRE(setrlimit(resource, &wanted) == 0);
  }
  Cap(const Cap&) = delete;
  ~Cap() { setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

}  // namespace support
