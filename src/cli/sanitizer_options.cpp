// LeakSanitizer otherwise crashes now and then on the thread-local data of UCX, which loads late.
// NOLINTNEXTLINE(clang-diagnostic-reserved-identifier): the sanitizer looks for this name.
extern "C" const char* __asan_default_options() { return "intercept_tls_get_addr=0"; }
