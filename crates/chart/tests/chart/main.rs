//! Charts through the public interface. Wherever Helm has an answer, the real Helm is asked for it.

#![cfg(test)]

mod cluster;
mod documents;
mod errors;
mod functions;
mod limits;
mod loading;
mod schemas;
mod support;
mod values;
mod yaml_properties;
