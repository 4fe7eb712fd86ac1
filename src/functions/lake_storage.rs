//! `lake_storage(lake)`: how much storage the lake's files take, by what keeps them there.

use super::{arguments, signature};
use crate::catalog::{Access, Catalog, HeldFiles, Holder};
use crate::host::{Call, Columns, Function, Type, Value};
use crate::model::{Cancel, Result, Timestamp};
use crate::storage::Storage;

const COLUMNS: Columns = &[
    ("held_by", Type::Text),
    ("files", Type::Int),
    ("bytes", Type::Int),
    ("snapshots", Type::Int),
    ("since", Type::Time),
];

pub fn function() -> Function {
    signature::on_lake("lake_storage", &[], COLUMNS, run)
}

fn run(call: &Call) -> Result<Vec<Vec<Value>>> {
    let catalog = arguments::catalog(call, Access::Read)?;
    let (retained, oldest) = catalog.snapshots_and_first_date(&call.cancel)?;
    let mut held = catalog.held_files(&catalog.pins_in_force(Timestamp::now(), &call.cancel)?, &call.cancel)?;
    held.push(scheduled_files(&catalog, &call.cancel)?);
    let mut rows = Vec::new();
    for HeldFiles { holder, files, bytes } in held {
        let (snapshots, since) = if holder == Holder::Snapshots { (Some(retained), oldest) } else { (None, None) };
        rows.push(vec![holder.name().into(), files.into(), bytes.into(), snapshots.into(), since.into()]);
    }
    Ok(rows)
}

/// A file that is gone already takes no space.
fn scheduled_files(catalog: &Catalog, cancel: &Cancel) -> Result<HeldFiles> {
    let storage = Storage::new(catalog.connection())?;
    let mut scheduled = HeldFiles { holder: Holder::Cleanup, files: 0, bytes: 0 };
    catalog.for_each_scheduled_page(Timestamp::LATEST, cancel, |page| {
        let paths: Vec<&str> = page.iter().map(|file| file.path.as_str()).collect();
        for size in storage.sizes(&paths, cancel)?.into_iter().flatten() {
            scheduled.files += 1;
            scheduled.bytes += size;
        }
        Ok(())
    })?;
    Ok(scheduled)
}
