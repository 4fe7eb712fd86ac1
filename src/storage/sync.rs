//! Makes local files and folders outlast a crash.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

/// No more folders than this are made for one file: those of its schema, its table and its partition keys.
const DEEPEST_NEW_FOLDER: usize = 8;

pub fn sync_file(path: &Path) -> io::Result<()> {
    OpenOptions::new().write(true).open(path)?.sync_all()?;
    if let Some(folder) = path.parent() {
        sync_folder(folder);
    }
    Ok(())
}

pub fn sync_each_folder_above(new_folder: &Path) {
    for folder in new_folder.ancestors().skip(1).take(DEEPEST_NEW_FOLDER) {
        sync_folder(folder);
    }
}

/// Not every system can sync a folder, and those that cannot keep its entries without.
fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// Syncs the whole file system that holds all these files, if it is one on which that is as safe as syncing each.
#[cfg(target_os = "linux")]
pub fn sync_file_system(paths: &[PathBuf]) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;

    const EXT4_XFS_BTRFS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];
    let Some(first) = paths.first() else { return Ok(()) };
    let first = File::open(first)?;
    if !EXT4_XFS_BTRFS.contains(&(rustix::fs::fstatfs(&first)?.f_type as u32)) {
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
