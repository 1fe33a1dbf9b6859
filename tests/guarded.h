// Arrays that touch a page which faults. The sanitizers cannot see inside Halide's code, so this is
// what catches a kernel that reads or writes one element too far.

#ifndef RAGTIME_TESTS_GUARDED_H_
#define RAGTIME_TESTS_GUARDED_H_

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <random>
#include <vector>

namespace ragtime {

// Puts each array flush against the page before it or, as often, the one after it.
template <typename T>
struct GuardedAllocator {
  using value_type = T;

  GuardedAllocator() = default;
  template <typename U>
  explicit GuardedAllocator(const GuardedAllocator<U>& /*other*/) {}
  bool operator==(const GuardedAllocator&) const = default;

  static T* allocate(size_t count) {
    static std::mt19937 coin;
    const size_t room = Room(count);
    void* mapping = mmap(nullptr, room + 2 * Page(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    std::byte* open = static_cast<std::byte*>(mapping) + Page();
    mprotect(open, room, PROT_READ | PROT_WRITE);
    return coin() % 2 == 0 ? reinterpret_cast<T*>(open) : reinterpret_cast<T*>(open + room) - count;
  }

  static void deallocate(T* array, size_t count) {
    const size_t into_page = reinterpret_cast<uintptr_t>(array) % Page();
    munmap(reinterpret_cast<std::byte*>(array) - into_page - Page(), Room(count) + 2 * Page());
  }

 private:
  static size_t Page() { return getpagesize(); }
  static size_t Room(size_t count) { return (count * sizeof(T) + Page() - 1) / Page() * Page(); }
};

template <typename T>
using Guarded = std::vector<T, GuardedAllocator<T>>;

}  // namespace ragtime

#endif  // RAGTIME_TESTS_GUARDED_H_
