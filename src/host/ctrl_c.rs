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
    /// `None` on Unix where the host has no handler, as Ctrl-C then ends the process or is meant to be ignored.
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

#[cfg(windows)]
mod system {
    use std::sync::LazyLock;
    use std::sync::atomic::Ordering;

    use windows_sys::Win32::Foundation::{CloseHandle, FALSE, TRUE};
    use windows_sys::Win32::System::Console::{CTRL_C_EVENT, PHANDLER_ROUTINE, SetConsoleCtrlHandler};
    use windows_sys::Win32::System::Diagnostics::ToolHelp::{
        CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
    };
    use windows_sys::Win32::System::Threading::GetCurrentThreadId;
    use windows_sys::core::BOOL;

    /// A function can have several addresses, and this is the one that is added and removed.
    static RELAY: PHANDLER_ROUTINE = Some(relay);

    /// Windows calls the newest handler first, and goes on to the host's when that returns false.
    extern "system" fn relay(event: u32) -> BOOL {
        if event == CTRL_C_EVENT {
            super::PRESSES.fetch_add(1, Ordering::Relaxed);
        }
        FALSE
    }

    pub struct Relay;

    impl Relay {
        pub fn install() -> Option<Self> {
            // SAFETY: DuckDB never unloads an extension.
            if unsafe { SetConsoleCtrlHandler(RELAY, TRUE) } == FALSE { None } else { Some(Self) }
        }
    }

    impl Drop for Relay {
        fn drop(&mut self) {
            // SAFETY: it only takes the handler off a list.
            unsafe { SetConsoleCtrlHandler(RELAY, FALSE) };
        }
    }

    pub fn is_main_thread() -> bool {
        static MAIN_THREAD: LazyLock<Option<u32>> = LazyLock::new(first_thread);
        // SAFETY: the call takes nothing and cannot fail.
        *MAIN_THREAD == Some(unsafe { GetCurrentThreadId() })
    }

    /// Windows marks no thread as the main one, but lists a process's threads in the order of their start.
    fn first_thread() -> Option<u32> {
        let mut entry = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..THREADENTRY32::default() };
        // SAFETY: the entry states its size, and each call refuses the handle of a snapshot that failed.
        unsafe {
            let snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
            let mut has_entry = Thread32First(snapshot, &raw mut entry) != FALSE;
            while has_entry && entry.th32OwnerProcessID != std::process::id() {
                has_entry = Thread32Next(snapshot, &raw mut entry) != FALSE;
            }
            CloseHandle(snapshot);
            has_entry.then_some(entry.th32ThreadID)
        }
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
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
