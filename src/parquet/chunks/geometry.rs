//! The statistics of geometries: the box around them, and their types.

use std::collections::BTreeSet;

use parquet::geospatial::bounding_box::BoundingBox;
use parquet::geospatial::statistics::GeospatialStatistics;

use crate::model::Result;
use crate::parquet::cursor::Cursor;
use crate::parquet::encoding::Values;

/// The least and the greatest coordinate.
type Span = [f64; 2];

/// Along x, y, z and m. An axis without a coordinate has none.
type Spans = [Option<Span>; 4];

/// Of values in well-known binary (WKB). `None` if one is not that, or lies at infinity, which no box can say.
pub fn statistics_of(values: &Values) -> Option<Box<GeospatialStatistics>> {
    let mut spans = Spans::default();
    let mut types = BTreeSet::new();
    for value in values.iter() {
        let mut cursor = Cursor::new(value, "a geometry");
        types.insert(add_geometry(&mut cursor, &mut spans).ok()?);
        // The members of a collection follow it as geometries of their own, so any depth is read without recursion.
        while !cursor.rest.is_empty() {
            add_geometry(&mut cursor, &mut spans).ok()?;
        }
    }
    Some(Box::new(GeospatialStatistics::new(bounding_box(spans), Some(types.into_iter().collect()))))
}

pub fn join(a: &GeospatialStatistics, b: &GeospatialStatistics) -> Box<GeospatialStatistics> {
    let mut types = None;
    if let (Some(a), Some(b)) = (a.geospatial_types(), b.geospatial_types()) {
        let both: BTreeSet<i32> = a.iter().chain(b).copied().collect();
        types = Some(both.into_iter().collect());
    }
    let mut joined = spans(a);
    for (span, other) in joined.iter_mut().zip(spans(b)) {
        for coordinate in other.into_iter().flatten() {
            widen(span, coordinate);
        }
    }
    Box::new(GeospatialStatistics::new(bounding_box(joined), types))
}

/// Reads one geometry, but not its members, and gives the code of its type.
fn add_geometry(cursor: &mut Cursor, spans: &mut Spans) -> Result<i32> {
    let is_little_endian = cursor.byte()? == 1;
    let mut numbers = Numbers { cursor, is_little_endian };
    let code = numbers.integer()?;
    let axes: &[usize] = match code / 1000 {
        0 => &[0, 1],
        1 => &[0, 1, 2],
        2 => &[0, 1, 3],
        3 => &[0, 1, 2, 3],
        _ => return Err(numbers.cursor.damaged()),
    };
    const POINT: u32 = 1;
    const LINE: u32 = 2;
    const POLYGON: u32 = 3;
    const FIRST_COLLECTION: u32 = 4;
    const LAST_COLLECTION: u32 = 7;
    match code % 1000 {
        POINT => numbers.add_point(axes, spans)?,
        LINE => numbers.add_line(axes, spans)?,
        POLYGON => {
            for _ring in 0..numbers.integer()? {
                numbers.add_line(axes, spans)?;
            }
        }
        FIRST_COLLECTION..=LAST_COLLECTION => {
            let _members = numbers.integer()?;
        }
        _ => return Err(numbers.cursor.damaged()),
    }
    Ok(code as i32)
}

/// The numbers of one geometry, in its own byte order.
struct Numbers<'a, 'b> {
    cursor: &'a mut Cursor<'b>,
    is_little_endian: bool,
}

impl Numbers<'_, '_> {
    fn little_endian_bytes<const WIDTH: usize>(&mut self) -> Result<[u8; WIDTH]> {
        let mut bytes = [0; WIDTH];
        bytes.copy_from_slice(self.cursor.take(WIDTH)?);
        if !self.is_little_endian {
            bytes.reverse();
        }
        Ok(bytes)
    }

    fn integer(&mut self) -> Result<u32> {
        self.little_endian_bytes().map(u32::from_le_bytes)
    }

    fn add_line(&mut self, axes: &[usize], spans: &mut Spans) -> Result<()> {
        for _point in 0..self.integer()? {
            self.add_point(axes, spans)?;
        }
        Ok(())
    }

    fn add_point(&mut self, axes: &[usize], spans: &mut Spans) -> Result<()> {
        for &axis in axes {
            let coordinate = f64::from_le_bytes(self.little_endian_bytes()?);
            self.cursor.require(!coordinate.is_infinite())?;
            // An empty point has NaN for each coordinate.
            if !coordinate.is_nan() {
                widen(&mut spans[axis], coordinate);
            }
        }
        Ok(())
    }
}

fn widen(span: &mut Option<Span>, coordinate: f64) {
    let [min, max] = span.unwrap_or([coordinate; 2]);
    *span = Some([min.min(coordinate), max.max(coordinate)]);
}

fn spans(statistics: &GeospatialStatistics) -> Spans {
    let Some(bounds) = statistics.bounding_box() else { return Spans::default() };
    [
        Some([bounds.get_xmin(), bounds.get_xmax()]),
        Some([bounds.get_ymin(), bounds.get_ymax()]),
        bounds.get_zmin().zip(bounds.get_zmax()).map(Span::from),
        bounds.get_mmin().zip(bounds.get_mmax()).map(Span::from),
    ]
}

fn bounding_box([x, y, z, m]: Spans) -> Option<BoundingBox> {
    let [xmin, xmax] = x?;
    let [ymin, ymax] = y?;
    let mut bounds = BoundingBox::new(xmin, xmax, ymin, ymax);
    if let Some([min, max]) = z {
        bounds = bounds.with_zrange(min, max);
    }
    if let Some([min, max]) = m {
        bounds = bounds.with_mrange(min, max);
    }
    Some(bounds)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans_of(value: &[u8]) -> Option<Spans> {
        let mut values = Values::new(0);
        values.push(value);
        statistics_of(&values).map(|statistics| spans(&statistics))
    }

    fn big_endian_point(x: f64, y: f64) -> Vec<u8> {
        [&[0, 0, 0, 0, 1][..], &x.to_be_bytes(), &y.to_be_bytes()].concat()
    }

    #[test]
    fn a_point_is_found_at_any_depth_and_in_its_own_byte_order() {
        let collection_of_one = [1, 7, 0, 0, 0, 1, 0, 0, 0];
        let nested = [collection_of_one.repeat(100_000), big_endian_point(3.0, -4.0)].concat();
        assert_eq!(spans_of(&nested), Some([Some([3.0, 3.0]), Some([-4.0, -4.0]), None, None]));
    }

    #[test]
    fn a_value_that_no_box_can_hold_leaves_the_statistics_unknown() {
        let endless_line = [1, 2, 0, 0, 0, 255, 255, 255, 255];
        let unknown_type = [1, 8, 0, 0, 0, 0, 0, 0, 0];
        assert_eq!(spans_of(&endless_line), None);
        assert_eq!(spans_of(&unknown_type), None);
        assert_eq!(spans_of(&big_endian_point(f64::INFINITY, 0.0)), None);
    }
}
