//! The allocator of the extension's own memory. DuckDB and its host keep theirs.
//!
//! A task takes and frees many large buffers. The system's allocator hands each back to the kernel, and getting fresh
//! pages again costs a quarter of a merge's CPU. mimalloc uses them again. It is also quicker with the small blocks of
//! footers, which saves a tenth where files are tiny.

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// mimalloc asks Linux for huge pages, each of which is zeroed whole, however little of it is used. On a virtual machine
/// they are also the pages that its host has taken back, and fetching them again can take a third of a merge's CPU.
/// Call this before anything is allocated.
pub fn use_small_pages() {
    // SAFETY: both may be called at any time. The order matters: were the option off while mimalloc starts, as under
    // its feature `no_thp`, it would turn huge pages off for the whole process.
    unsafe {
        mimalloc::sys::mi_process_init();
        mimalloc::sys::mi_option_disable(mimalloc::sys::mi_option_allow_thp);
    }
}

/// Gives all free buffers back to the system, so that the host does not go on holding them.
pub fn release_free_memory() {
    // SAFETY: it touches only memory that is free.
    unsafe { mimalloc::sys::mi_collect(true) };
}
