//! Go's `text/template` with the Sprig functions, for templates that are not trusted.
//!
//! A source is parsed once into a [`Template`], which threads can share. A [`Renderer`] runs a set of
//! [`Templates`] on [`Value`]s, within [`Limits`]. Hosts add their own [`Function`]s and [`Object`]s.

mod error;
mod format;
mod function;
mod functions;
mod limits;
mod literal;
mod parse;
mod program;
mod render;
pub mod semver;
mod templates;
mod text;
mod value;

pub use error::{Error, ErrorKind, Location, Result};
pub use function::{Args, Call, Function, Host, Param};
pub use functions::{function_names, parse_time, translate_pattern, url_scheme};
pub use limits::{Limit, Limits};
pub use render::{MissingKey, Renderer};
pub use templates::{Syntax, Template, Templates};
pub use text::erase_no_value;
pub use value::{Element, JsonStyle, List, MAX_VALUE_DEPTH, Map, Object, Str, Type, Value};
