//! Makes local files and folders outlast a crash.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

pub fn sync_file(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).open(path)?.sync_all()?;
    path.parent().map_or(Ok(()), sync_folder)
}

/// Creates a folder and those above it, and syncs each that gains an entry.
pub fn create_folder(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|above| !above.as_os_str().is_empty() && !above.exists()).count();
    std::fs::create_dir_all(folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

/// Not every system can sync a folder, and those that cannot keep its entries without.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    // The empty path is what is above a relative one.
    match File::open(Path::new(".").join(folder))?.sync_all() {
        // File systems answer with either ENOTSUP or EINVAL.
        Err(error) if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput) => Ok(()),
        result => result,
    }
}

#[cfg(target_os = "linux")]
pub fn is_on_local_disk(file: &File) -> io::Result<bool> {
    const EXT4_XFS_BTRFS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];
    Ok(EXT4_XFS_BTRFS.contains(&(rustix::fs::fstatfs(file)?.f_type as u32)))
}

/// Syncs the whole file system that holds all these files, if it is one on which that is as safe as syncing each.
#[cfg(target_os = "linux")]
pub fn sync_file_system(paths: &[PathBuf]) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;

    let Some(first) = paths.first() else { return Ok(()) };
    let first = File::open(first)?;
    if !is_on_local_disk(&first)? {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let device = first.metadata()?.dev();
    for path in paths {
        if path.metadata()?.dev() != device {
            return Err(io::ErrorKind::CrossesDevices.into());
        }
    }
    Ok(rustix::fs::syncfs(&first)?)
}

#[cfg(not(target_os = "linux"))]
pub fn sync_file_system(_: &[PathBuf]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
