//! A raw form of a decoded column, for a temporary file that the same process reads again.

use parquet::geospatial::bounding_box::BoundingBox;
use parquet::geospatial::statistics::GeospatialStatistics;

use super::column::Decoded;
use crate::model::Result;
use crate::parquet::page::encoding;
use crate::parquet::thrift::{Cursor, put_varint};
use crate::parquet::{Bounds, Leaf};

impl Decoded {
    /// Appends the column, without its index of rows.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        put_varint(out, self.rows as u64);
        put_varint(out, self.entries as u64);
        put_bytes(out, &self.repetition);
        put_bytes(out, &self.definition);
        put_varint(out, self.pool.len() as u64);
        put_bytes(out, &self.pool.bytes);
        out.push(self.has_places.into());
        put_varint(out, 4 * self.places.len() as u64);
        out.extend(self.places.iter().flat_map(|place| place.to_le_bytes()));
        out.push((self.sources.bounds == Bounds::Empty).into());
        out.push(self.sources.geometry.is_some().into());
        if let Some(geometry) = &self.sources.geometry {
            put_geometry(out, geometry);
        }
    }

    /// Reads what one `write_to` wrote, and moves `bytes` past it.
    pub fn read_from(leaf: Leaf, bytes: &mut &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, "a temporary file");
        let mut column = Self::new(leaf);
        column.rows = cursor.varint()? as usize;
        column.entries = cursor.varint()? as usize;
        column.repetition = take_bytes(&mut cursor)?.to_vec();
        column.definition = take_bytes(&mut cursor)?.to_vec();
        let pooled = cursor.varint()? as usize;
        let pool = take_bytes(&mut cursor)?;
        if leaf.width == 0 {
            column.pool.decode(leaf, encoding::PLAIN, pool, pooled)?;
        } else {
            column.pool.bytes = pool.to_vec();
        }
        column.has_places = cursor.byte()? == 1;
        column.places = take_bytes(&mut cursor)?.as_chunks().0.iter().map(|&place| u32::from_le_bytes(place)).collect();
        column.sources.bounds = if cursor.byte()? == 1 { Bounds::Empty } else { Bounds::Unknown };
        if cursor.byte()? == 1 {
            column.sources.geometry = Some(Box::new(take_geometry(&mut cursor)?));
        }
        *bytes = cursor.rest;
        Ok(column)
    }
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn take_bytes<'a>(cursor: &mut Cursor<'a>) -> Result<&'a [u8]> {
    let length = cursor.varint()?;
    cursor.take(length as usize)
}

fn put_geometry(out: &mut Vec<u8>, geometry: &GeospatialStatistics) {
    out.push(geometry.geospatial_types().is_some().into());
    let types = geometry.geospatial_types().into_iter().flatten();
    put_bytes(out, &types.flat_map(|kind| kind.to_le_bytes()).collect::<Vec<u8>>());
    let bounds = geometry.bounding_box();
    put_span(out, bounds.map(|bounds| [bounds.get_xmin(), bounds.get_xmax()]));
    put_span(out, bounds.map(|bounds| [bounds.get_ymin(), bounds.get_ymax()]));
    put_span(out, bounds.and_then(|bounds| Some([bounds.get_zmin()?, bounds.get_zmax()?])));
    put_span(out, bounds.and_then(|bounds| Some([bounds.get_mmin()?, bounds.get_mmax()?])));
}

fn take_geometry(cursor: &mut Cursor) -> Result<GeospatialStatistics> {
    let has_types = cursor.byte()? == 1;
    let types = take_bytes(cursor)?.as_chunks().0.iter().map(|&kind| i32::from_le_bytes(kind)).collect();
    let x = take_span(cursor)?;
    let y = take_span(cursor)?;
    let mut bounds = x.zip(y).map(|(x, y)| BoundingBox::new(x[0], x[1], y[0], y[1]));
    if let Some([min, max]) = take_span(cursor)? {
        bounds = bounds.map(|bounds| bounds.with_zrange(min, max));
    }
    if let Some([min, max]) = take_span(cursor)? {
        bounds = bounds.map(|bounds| bounds.with_mrange(min, max));
    }
    Ok(GeospatialStatistics::new(bounds, has_types.then_some(types)))
}

fn put_span(out: &mut Vec<u8>, span: Option<[f64; 2]>) {
    put_bytes(out, &span.into_iter().flatten().flat_map(f64::to_le_bytes).collect::<Vec<u8>>());
}

fn take_span(cursor: &mut Cursor) -> Result<Option<[f64; 2]>> {
    match *take_bytes(cursor)?.as_chunks().0 {
        [min, max] => Ok(Some([f64::from_le_bytes(min), f64::from_le_bytes(max)])),
        _ => Ok(None),
    }
}
