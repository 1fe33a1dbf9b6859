// A library for LD_PRELOAD, which counts how often a program takes Abseil's locks, and for how long
// it holds them. RAGTIME_LOCK_COUNTS names a file of two 64-bit integers, to which it adds the
// count and the nanoseconds. The time is the holder's CPU time, so it leaves out any wait for a
// core.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <ctime>

#include "absl/synchronization/mutex.h"

namespace {

struct Counts {
  std::atomic<int64_t> locks;
  std::atomic<int64_t> nanoseconds;
};

Counts& SharedCounts() {
  static void* const mapping = mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED,
                                    open(std::getenv("RAGTIME_LOCK_COUNTS"), O_RDWR), 0);
  return *static_cast<Counts*>(mapping);
}

int64_t ThreadNanoseconds() {
  timespec now = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// Returns Abseil's own function of the name of the one that calls this.
template <typename Signature>
[[gnu::noinline]] Signature* Original() {
  Dl_info caller = {};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

// A lock that is taken inside another adds to the count, but its time is not counted twice.
thread_local int held = 0;
thread_local int64_t held_since = 0;

void NoteLocked() {
  ++SharedCounts().locks;
  if (held++ == 0) held_since = ThreadNanoseconds();
}

void NoteUnlocked() {
  if (held > 0 && --held == 0) SharedCounts().nanoseconds += ThreadNanoseconds() - held_since;
}

}  // namespace

namespace absl {

void Mutex::Lock() {
  static auto* const original = Original<void(Mutex*)>();
  original(this);
  NoteLocked();
}

void Mutex::Unlock() {
  static auto* const original = Original<void(Mutex*)>();
  NoteUnlocked();
  original(this);
}

#if ABSL_LTS_RELEASE_VERSION < 20240000
void CondVar::Wait(Mutex* mutex) {
  static auto* const original = Original<void(CondVar*, Mutex*)>();
  NoteUnlocked();
  original(this, mutex);
  NoteLocked();
}
#else
// Wait is inline in these versions, and calls this.
bool CondVar::WaitCommon(Mutex* mutex, synchronization_internal::KernelTimeout timeout) {
  static auto* const original = Original<bool(CondVar*, Mutex*, decltype(timeout))>();
  NoteUnlocked();
  const bool timed_out = original(this, mutex, timeout);
  NoteLocked();
  return timed_out;
}
#endif

}  // namespace absl
