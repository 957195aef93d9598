//! Reading and writing through the public functions. Expected values are Helm's.

#![cfg(test)]

mod reading;
mod writing;
