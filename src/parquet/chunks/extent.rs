//! The statistics of geometries. They cannot be computed without parsing the values, so those of the sources are joined.

use std::collections::BTreeSet;

use parquet::geospatial::bounding_box::BoundingBox;
use parquet::geospatial::statistics::GeospatialStatistics;

use crate::model::Result;
use crate::parquet::cursor::{Cursor, put_signed, put_varint, word};

#[derive(Clone, Debug, Default)]
pub enum GeoExtent {
    /// No source had a value.
    #[default]
    Nothing,
    Known(Box<GeospatialStatistics>),
    Unknown,
}

/// The least and the greatest coordinate.
type Span = [f64; 2];

impl GeoExtent {
    pub fn add(&mut self, other: &Self) {
        match (&*self, other) {
            (_, Self::Nothing) | (Self::Unknown, _) => {}
            (Self::Known(a), Self::Known(b)) => *self = Self::Known(Box::new(join(a, b))),
            _ => *self = other.clone(),
        }
    }

    pub fn statistics(&self) -> Option<Box<GeospatialStatistics>> {
        match self {
            Self::Known(statistics) => Some(statistics.clone()),
            _ => None,
        }
    }

    /// Appends a raw form, for `read_from`.
    pub fn write_to(&self, out: &mut Vec<u8>) {
        let statistics = match self {
            Self::Nothing => return out.push(0),
            Self::Unknown => return out.push(1),
            Self::Known(statistics) => statistics,
        };
        out.push(2);
        out.push(statistics.geospatial_types().is_some().into());
        if let Some(types) = statistics.geospatial_types() {
            put_varint(out, types.len() as u64);
            for &kind in types {
                put_signed(out, kind.into());
            }
        }
        for span in spans(statistics) {
            out.push(span.is_some().into());
            for end in span.into_iter().flatten() {
                out.extend(end.to_le_bytes());
            }
        }
    }

    pub fn read_from(cursor: &mut Cursor) -> Result<Self> {
        match cursor.byte()? {
            0 => return Ok(Self::Nothing),
            1 => return Ok(Self::Unknown),
            _ => {}
        }
        let mut types = None;
        if cursor.byte()? == 1 {
            let kinds: &mut Vec<i32> = types.insert(Vec::new());
            for _ in 0..cursor.varint()? {
                kinds.push(cursor.signed()? as i32);
            }
        }
        let mut spans = [None; 4];
        for span in &mut spans {
            if cursor.byte()? == 1 {
                let min = f64::from_bits(word(cursor.take(8)?));
                let max = f64::from_bits(word(cursor.take(8)?));
                *span = Some([min, max]);
            }
        }
        Ok(Self::Known(Box::new(GeospatialStatistics::new(bounding_box(spans), types))))
    }
}

/// Along x, y, z and m. Geometries that are all empty have none.
fn spans(statistics: &GeospatialStatistics) -> [Option<Span>; 4] {
    let Some(bounds) = statistics.bounding_box() else { return [None; 4] };
    [
        Some([bounds.get_xmin(), bounds.get_xmax()]),
        Some([bounds.get_ymin(), bounds.get_ymax()]),
        bounds.get_zmin().zip(bounds.get_zmax()).map(Span::from),
        bounds.get_mmin().zip(bounds.get_mmax()).map(Span::from),
    ]
}

fn bounding_box([x, y, z, m]: [Option<Span>; 4]) -> Option<BoundingBox> {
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

fn join(a: &GeospatialStatistics, b: &GeospatialStatistics) -> GeospatialStatistics {
    let mut types = None;
    if let (Some(a), Some(b)) = (a.geospatial_types(), b.geospatial_types()) {
        let both: BTreeSet<i32> = a.iter().chain(b).copied().collect();
        types = Some(both.into_iter().collect());
    }
    let mut joined = spans(a);
    for (span, other) in joined.iter_mut().zip(spans(b)) {
        *span = match (*span, other) {
            (Some([min, max]), Some([other_min, other_max])) => Some([min.min(other_min), max.max(other_max)]),
            (one, other) => one.or(other),
        };
    }
    GeospatialStatistics::new(bounding_box(joined), types)
}
