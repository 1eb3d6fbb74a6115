//! Prices, read from the catalogue without Tenon's help.

use std::collections::BTreeMap;

/// An instance type and a capacity type.
pub type Offering = (String, String);

pub struct Prices(BTreeMap<Offering, f64>);

/// Each row of a catalogue by column name, without its empty cells.
pub fn rows(catalog: &str) -> Vec<BTreeMap<String, String>> {
    let mut reader = csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(catalog.as_bytes());
    let mut rows: Vec<BTreeMap<String, String>> = reader.deserialize().map(Result::unwrap).collect();
    rows.iter_mut().for_each(|row| row.retain(|_, cell| !cell.is_empty()));
    rows
}

impl Prices {
    pub fn read(catalog: &str) -> Self {
        let mut prices = BTreeMap::new();
        for row in rows(catalog) {
            for (column, kind) in [("price", "on-demand"), ("spot_price", "spot"), ("reservation_price", "reserved")] {
                prices.extend(
                    row.get(column)
                        .map(|price| ((row["name"].clone(), kind.to_owned()), price.parse::<f64>().unwrap())),
                );
            }
        }
        Self(prices)
    }

    pub fn of(&self, offering: &Offering) -> f64 {
        *self.0.get(offering).unwrap_or_else(|| panic!("the catalogue has no price for {offering:?}"))
    }
}
