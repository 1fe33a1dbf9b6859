// A library for LD_PRELOAD, which hides the newer instruction sets from a program, so that every
// contender in a benchmark picks the kernels that it would use on an older CPU. RAGTIME_BENCH_CPU
// is "avx512" to hide AMX, or "avx2" to hide AVX-512 and VNNI too.
//
// Linux can make CPUID raise SIGSEGV, as arch_prctl(2) describes. The handler then answers for it.
// Threads inherit that mode, and a new program loads this library again.

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

bool hides_avx512 = false;

struct Leaf {
  unsigned eax, ebx, ecx, edx;
};

// Returns the bits to clear from a sub-leaf of leaf 7. Intel's manual lists them under CPUID.
Leaf HiddenBits(unsigned subleaf) {
  constexpr unsigned kAmx = 1 << 22 | 1 << 24 | 1 << 25, kAmxFp16 = 1 << 21, kAvx512Fp16 = 1 << 23;
  if (subleaf > 1) return {};
  // The rest of sub-leaf 1 has AVX-VNNI, AVX512-BF16, AVX10, and other recent additions.
  if (subleaf == 1) return {.eax = hides_avx512 ? ~0U : kAmxFp16, .edx = ~0U};
  if (!hides_avx512) return {.edx = kAmx | kAvx512Fp16};
  return {.ebx = bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW |
                 static_cast<unsigned>(bit_AVX512VL),
          .ecx = bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG |
                 bit_AVX512VPOPCNTDQ,
          .edx = kAmx | kAvx512Fp16};
}

bool AllowCpuid(bool allow) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allow ? 1 : 0) == 0; }

void AnswerCpuid(int /*signal*/, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* instruction = reinterpret_cast<const char*>(registers[REG_RIP]);
  if (info->si_code != SI_KERNEL || std::memcmp(instruction, "\x0f\xa2", 2) != 0) {
    std::signal(SIGSEGV, SIG_DFL);  // This is a real fault, which happens again on return.
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  Leaf real = {};
  AllowCpuid(true);
  __cpuid_count(leaf, subleaf, real.eax, real.ebx, real.ecx, real.edx);
  AllowCpuid(false);
  const Leaf hidden = leaf == 7 ? HiddenBits(subleaf) : Leaf{};
  registers[REG_RAX] = real.eax & ~hidden.eax;
  registers[REG_RBX] = real.ebx & ~hidden.ebx;
  registers[REG_RCX] = real.ecx & ~hidden.ecx;
  registers[REG_RDX] = real.edx & ~hidden.edx;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void HideInstructions() {
  const char* cpu = std::getenv("RAGTIME_BENCH_CPU");
  hides_avx512 = cpu != nullptr && std::strcmp(cpu, "avx2") == 0;
  struct sigaction action = {};
  action.sa_sigaction = AnswerCpuid;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) != 0 || !AllowCpuid(false)) {
    std::perror("Instructions cannot be hidden here, since that needs the CPU flag cpuid_fault");
    std::_Exit(1);
  }
}

}  // namespace
