//! Seeded properties of the page code: what goes in comes out, and damage gives an error, never a panic.

mod building;
mod damage;
mod fuzz;
mod samples;
mod statistics;
