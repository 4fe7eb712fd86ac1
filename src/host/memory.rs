//! The allocator of the extension's own memory. DuckDB and its host keep theirs.
//!
//! A task takes and frees many large buffers. The system's allocator hands each back to the kernel, and getting fresh
//! pages again costs a quarter of a merge's CPU. mimalloc uses them again. It is also quicker with the many small
//! blocks of footers. But it keeps spare room for each thread and each size, more than a low `memory_limit` can afford,
//! so the sizes between stay with the system.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const LARGEST_SMALL_BLOCK: usize = 1 << 10;
const SMALLEST_BUFFER: usize = 128 << 10;

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

fn suits_mimalloc(layout: Layout) -> bool {
    layout.size() <= LARGEST_SMALL_BLOCK || layout.size() >= SMALLEST_BUFFER
}

// SAFETY: a block is freed with the layout that it was allocated with, and so by the allocator that it came from.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { if suits_mimalloc(layout) { MiMalloc.alloc(layout) } else { System.alloc(layout) } }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. A block that changes its allocator is copied, as far as both have room.
        unsafe {
            let new_layout = Layout::from_size_align_unchecked(size, layout.align());
            match (suits_mimalloc(layout), suits_mimalloc(new_layout)) {
                (true, true) => MiMalloc.realloc(block, layout, size),
                (false, false) => System.realloc(block, layout, size),
                _ => {
                    let moved = self.alloc(new_layout);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { if suits_mimalloc(layout) { MiMalloc.dealloc(block, layout) } else { System.dealloc(block, layout) } }
    }
}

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
