#include "memory/finished.h"

#include <tuple>

#include "memory/coherence.h"

namespace gpuvm {
namespace {

// Empty, at the run's end, if there are none.
Range first_unfinished_pages(const Array& array, Run run) {
  Range first{run.pages.end, run.pages.end};
  if (run.copies & host_copy) return first;
  const Address origin = array.bytes.begin;
  source_of(array, run.copies)
      .for_each_conflict(array.offsets(run.pages), Access::read, [&](const Replica::Pending& work) {
        const Range bytes{origin + work.offsets.begin, origin + work.offsets.end};
        const Range pages = bytes.outer(os::page_size()).clip(run.pages);
        if (pages.begin < first.begin && !work.is_over()) first = pages;
      });
  return first;
}

}  // namespace

os::Vector<Range> fetch_finished(Array& array) {
  os::Vector<Range> unfinished;
  ++array.generation;
  forget_vanished_pages(array);
  if (array.linked && !array.unfinished_writers(array.pages()).empty()) return unfinished;
  for (Run run : array.runs.in(array.pages())) {
    while (!run.pages.empty()) {
      const Range busy = first_unfinished_pages(array, run);
      std::ignore = try_to_host(array, {run.pages.begin, busy.begin}, Access::write, Demand::wanted);
      if (!busy.empty()) unfinished.push_back(busy);
      run.pages.begin = busy.end;
    }
  }
  if (array.linked) array.on_release();
  return unfinished;
}

}  // namespace gpuvm
