// Linked into every sanitized program, so that any finding ends it, whoever started it.

extern "C" {

// The server answers a failed allocation with an error. Clang 14 misreads the thread-local storage
// of libraries that are opened late, as OpenCL's drivers are, and its search for leaks then
// crashes. PoCL's compiler replaces the stack for signals.
const char* __asan_default_options() {
  return "allocator_may_return_null=1:detect_stack_use_after_return=1:intercept_tls_get_addr=0:"
         "use_sigaltstack=0";
}
// OpenMP keeps a record of each thread that has led a team, and PoCL never frees its compiler.
const char* __lsan_default_suppressions() {
  return "leak:libomp.so\nleak:libpocl.so\nleak:libLLVM";
}
const char* __lsan_default_options() { return "print_suppressions=0"; }
const char* __ubsan_default_options() { return "halt_on_error=1:print_stacktrace=1"; }

// Debian's libraries are not instrumented, so their calls of memcpy and the like would seem to
// race. gRPC joins its threads from yet another, which a client's exit may overtake.
const char* __tsan_default_options() {
  return "halt_on_error=1:allocator_may_return_null=1:ignore_noninstrumented_modules=1:"
         "report_thread_leaks=0";
}
}
