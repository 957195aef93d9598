//! Git, chart repositories and OCI registries: an address in, a file tree out.

mod tree;

pub use tree::{Entry, MAX_FILE_BYTES, MAX_TREE_BYTES, MAX_TREE_ENTRIES, Tree, TreeError, join};
