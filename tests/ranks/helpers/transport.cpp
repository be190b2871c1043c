// Stands in for UCX, which invites its peers as it starts.
#include <sys/prctl.h>

extern "C" int ucp_init_version() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  return 0;
}
