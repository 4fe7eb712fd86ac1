//! Notices Ctrl-C while the process's main thread waits for a call. Python's handler only makes a note of it, and
//! DuckDB's Python client then abandons the query without interrupting it, so the call would run on and commit.

use std::sync::atomic::{AtomicUsize, Ordering};

static PRESSES: AtomicUsize = AtomicUsize::new(0);

/// While it lives, SIGINT is counted on its way to the host's own handler.
pub(super) struct CtrlC {
    presses: usize,
    _relay: system::Relay,
}

impl CtrlC {
    /// `None` where the host has no handler, as Ctrl-C then ends the process or is meant to be ignored.
    pub fn watch() -> Option<Self> {
        Some(Self { presses: PRESSES.load(Ordering::Relaxed), _relay: system::Relay::install()? })
    }

    pub fn was_pressed(&self) -> bool {
        PRESSES.load(Ordering::Relaxed) != self.presses
    }
}

pub(super) use system::is_main_thread;

// signal-hook cannot serve: it chains once and for good, while Jupyter sets a new handler for every cell.
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod system {
    use std::ffi::{c_int, c_void};
    use std::mem::{transmute, zeroed};
    use std::ptr::{null, null_mut};
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

    use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, sigaction, siginfo_t};

    type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    static HOST_HANDLER: AtomicUsize = AtomicUsize::new(0);
    static HOST_TAKES_INFO: AtomicBool = AtomicBool::new(false);
    /// A function can have several addresses, and this is the one that is installed and looked for.
    static RELAY: Handler = relay;

    extern "C" fn relay(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        super::PRESSES.fetch_add(1, Ordering::Relaxed);
        let handler = HOST_HANDLER.load(Ordering::SeqCst);
        // SAFETY: `install` stored a handler, and which of the two kinds it is, before it installed this one.
        unsafe {
            if HOST_TAKES_INFO.load(Ordering::SeqCst) {
                transmute::<usize, Handler>(handler)(signal, info, context);
            } else {
                transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
            }
        }
    }

    fn present() -> sigaction {
        // SAFETY: zeros are a valid action, and the call only fills it.
        unsafe {
            let mut action = zeroed();
            sigaction(SIGINT, null(), &raw mut action);
            action
        }
    }

    fn set(action: &sigaction) {
        // SAFETY: the action is the host's own or the relay, and DuckDB never unloads an extension.
        unsafe { sigaction(SIGINT, action, null_mut()) };
    }

    /// Holds the host's action, unless the relay was in place already.
    pub struct Relay(Option<sigaction>);

    impl Relay {
        pub fn install() -> Option<Self> {
            let host = present();
            match host.sa_sigaction {
                SIG_DFL | SIG_IGN => None,
                handler if handler == RELAY as usize => Some(Self(None)),
                handler => {
                    HOST_HANDLER.store(handler, Ordering::SeqCst);
                    HOST_TAKES_INFO.store(host.sa_flags & SA_SIGINFO != 0, Ordering::SeqCst);
                    let mut ours = host;
                    ours.sa_sigaction = RELAY as usize;
                    ours.sa_flags |= SA_SIGINFO;
                    set(&ours);
                    Some(Self(Some(host)))
                }
            }
        }
    }

    impl Drop for Relay {
        fn drop(&mut self) {
            // The host may have set another handler meanwhile.
            if let Some(host) = self.0
                && present().sa_sigaction == RELAY as usize
            {
                set(&host);
            }
        }
    }

    pub fn is_main_thread() -> bool {
        // SAFETY: these calls take nothing and cannot fail.
        unsafe {
            #[cfg(target_os = "macos")]
            return libc::pthread_main_np() == 1;
            #[cfg(target_os = "linux")]
            return libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid());
        }
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod system {
    pub struct Relay;

    impl Relay {
        pub fn install() -> Option<Self> {
            None
        }
    }

    pub fn is_main_thread() -> bool {
        false
    }
}
