//! Writes a large local file past Linux's page cache. Filling the cache takes up to a fifth of a merge's CPU, and pushes
//! out the pages that queries use.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapMut;

use super::io_thread::IoThread;

/// A virtual disk takes one huge page three times as fast as the same bytes in scattered small ones.
const HUGE_PAGE: usize = 2 << 20;
const BLOCK_BYTES: usize = 2 * HUGE_PAGE;

/// Appends to a file in whole blocks. Another thread writes one while the next is filled.
pub struct DirectFile {
    path: PathBuf,
    file: Arc<File>,
    block: Block,
    /// The block before that one, which `writing` shares until it has written it.
    earlier: Option<Arc<Block>>,
    writing: IoThread,
}

impl DirectFile {
    /// Goes on after the bytes that were `written`, which fill whole sectors. `None` where writing through the cache is
    /// better, or where their writer still holds some of them back.
    pub fn open(path: PathBuf, written: usize) -> io::Result<Option<Self>> {
        match open_direct(&path) {
            Ok(file) if file.metadata()?.len() == written as u64 => Self::new(path, file).map(Some),
            _ => Ok(None),
        }
    }

    fn new(path: PathBuf, file: File) -> io::Result<Self> {
        Ok(Self { path, file: Arc::new(file), block: Block::new()?, earlier: None, writing: IoThread::default() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut rest = self.block.fill(bytes);
        while !rest.is_empty() {
            self.begin_to_write_block()?;
            rest = self.block.fill(rest);
        }
        Ok(())
    }

    /// Appends the last bytes through the cache, since they need not fill a sector. Nothing is synced by it.
    pub fn finish(mut self) -> io::Result<()> {
        self.writing.wait()?;
        File::options().append(true).open(&self.path)?.write_all(self.block.bytes())
    }

    fn begin_to_write_block(&mut self) -> io::Result<()> {
        self.writing.wait()?;
        let mut spare = self.earlier.take().and_then(Arc::into_inner).map_or_else(Block::new, Ok)?;
        spare.length = 0;
        let full = Arc::new(std::mem::replace(&mut self.block, spare));
        self.earlier = Some(Arc::clone(&full));
        let file = Arc::clone(&self.file);
        self.writing.begin(move || (&*file).write_all(full.bytes()))
    }
}

/// The bytes of one write.
struct Block {
    memory: MmapMut,
    /// Where a huge page begins in the memory.
    start: usize,
    length: usize,
}

impl Block {
    fn new() -> io::Result<Self> {
        let memory = MmapMut::map_anon(HUGE_PAGE + BLOCK_BYTES)?;
        // Small pages are only slower.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self { start: memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE, memory, length: 0 })
    }

    fn bytes(&self) -> &[u8] {
        &self.memory[self.start..][..self.length]
    }

    /// Takes as many of these bytes as it has room for, and gives the others.
    fn fill<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        let (taken, others) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.length));
        self.memory[self.start + self.length..][..taken.len()].copy_from_slice(taken);
        self.length += taken.len();
        others
    }
}

/// Only with huge pages, and on a local disk: over a network, the cache is what keeps many writes in flight.
#[cfg(target_os = "linux")]
fn open_direct(path: &Path) -> io::Result<File> {
    use rustix::fs::OFlags;

    let huge_pages = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled")?;
    let file = File::options().append(true).open(path)?;
    if huge_pages.contains("[never]") || !super::sync::is_on_local_disk(&file)? {
        return Err(io::ErrorKind::Unsupported.into());
    }
    // Some options of a file system rule direct writes out.
    rustix::fs::fcntl_setfl(&file, OFlags::APPEND | OFlags::DIRECT)?;
    Ok(file)
}

#[cfg(not(target_os = "linux"))]
fn open_direct(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    #[test]
    fn all_bytes_arrive_in_order_wherever_the_writes_and_the_file_end() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut bytes = vec![0; 3 * BLOCK_BYTES + 1];
        random.fill(&mut bytes);
        for length in [0, 1, BLOCK_BYTES - 1, BLOCK_BYTES, BLOCK_BYTES + 1, 3 * BLOCK_BYTES, bytes.len()] {
            for write_length in [random.usize(1..BLOCK_BYTES), BLOCK_BYTES, bytes.len()] {
                let (file, path) = NamedTempFile::new().unwrap().into_parts();
                let mut direct = DirectFile::new(path.to_path_buf(), file).unwrap();
                for part in bytes[..length].chunks(write_length) {
                    direct.write(part).unwrap();
                }
                direct.finish().unwrap();
                let found = std::fs::read(&path).unwrap();
                assert!(found == bytes[..length], "{length} bytes, in writes of {write_length}");
            }
        }
    }

    #[test]
    fn a_file_that_lacks_some_of_the_earlier_bytes_is_left_to_their_writer() {
        let empty = NamedTempFile::new().unwrap();
        assert!(DirectFile::open(empty.path().into(), BLOCK_BYTES).unwrap().is_none());
    }
}
