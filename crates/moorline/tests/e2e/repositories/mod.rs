//! The commands that read a repository: `render`, `lint`, the preview, and Fleet's `apply`, `target` and `test`.

mod commands;
mod examples;
mod with_hub;
