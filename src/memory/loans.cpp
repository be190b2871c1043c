#include "memory/loans.h"

#include <bit>
#include <tuple>

#include "device/transfer.h"

namespace gpuvm {
namespace {

struct Loan {
  Range bytes;
  Access access;
  FenceRef until;
};

constinit os::Mutex mutex(os::Rank::in_flight);
constinit os::NeverDestroyed<os::Vector<Loan>> loans;
constinit std::atomic<bool> any_loans = false;

FenceRef first_in_the_way(Range bytes, Access at_least) {
  const os::Locked locked(mutex);
  const Loan* found =
      loans->find_if([&](const Loan& loan) { return loan.access >= at_least && loan.bytes.overlaps(bytes); });
  return found ? found->until : FenceRef{};
}

void forget(const FenceRef& over) {
  const os::Locked locked(mutex);
  loans->erase_if([&](const Loan& loan) { return loan.until.native() == over.native(); });
  any_loans = !loans->empty();
}

}  // namespace

void lend(Range bytes, Access access, FenceRef until) {
  if (!until) return;
  const os::Locked locked(mutex);
  // Asking the driver has a price, so finished transfers are looked for only as the list doubles.
  if (std::has_single_bit(loans->size()))
    loans->erase_if([](const Loan& loan) { return loan.until.is_done(); });
  loans->push_back({bytes, access, std::move(until)});
  any_loans = true;
}

void await_loans(Range bytes, Access at_least) {
  while (const FenceRef until = any_loans ? first_in_the_way(bytes, at_least) : FenceRef{}) {
    const DeviceWait waiting;
    std::ignore = until.wait();  // one that failed is over too
    forget(until);
  }
}

}  // namespace gpuvm
