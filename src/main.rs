fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    resolve_names_without_plugins();
    sidelock::cli::main()
}

/// A host's `nsswitch.conf` names plugins that were built for its own glibc, and loading one crashes
/// a static program. `files` and `dns` need none, because glibc has them built in since 2.34.
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
#[expect(unsafe_code)]
fn resolve_names_without_plugins() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: both strings are static and end in NUL, and no other thread has started.
    let status = unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    assert_eq!(status, 0, "glibc could not set up its resolver");
}
