//! Decides which tracks and slices there are. It knows no wire format.
//!
//! A [`Painter`] turns each batch of a stream into a [`Drawing`], which any thread can then play
//! to a [`Pen`]. `docs/trace.md` describes the result.

mod activity;
mod canvas;
mod drawing;
mod engine;
mod flows;
mod hardware;
mod label;
mod layout;
mod loops;
mod overview;
mod painter;
mod scopes;
mod track;
mod waves;

pub(crate) use self::drawing::{Drawing, Extra, Pen, Phase, Sheet, SheetRole};
pub(crate) use self::label::{Arg, Label, LineLook, Name, OwnName, Style, Value};
pub(crate) use self::layout::Layout;
pub(crate) use self::overview::{FileSpan, Overview};
pub(crate) use self::painter::{Painted, Painter};
pub(crate) use self::track::Track;
