//! GPU models, by their LLVM target names.

use std::fmt;
use std::str::FromStr;

use crate::sqtt::Family;

/// A GPU model, such as `gfx950`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Chip {
    major: u8,
    minor: u8,
    stepping: u8,
}

impl Chip {
    /// MI200.
    pub const GFX90A: Self = Self::new(9, 0, 10);
    /// MI300.
    pub const GFX942: Self = Self::new(9, 4, 2);
    /// MI350.
    pub const GFX950: Self = Self::new(9, 5, 0);

    /// The chip `gfx<major><minor><stepping>`.
    pub const fn new(major: u8, minor: u8, stepping: u8) -> Self {
        Self { major, minor, stepping }
    }

    /// The kind of stream that this chip writes.
    pub fn family(self) -> Option<Family> {
        match (self.major, self.minor) {
            (9, _) => Some(Family::Gfx9),
            (10, _) => Some(Family::Gfx10),
            (11, _) => Some(Family::Gfx11),
            (12, 0..5) => Some(Family::Gfx12),
            (12, _) => Some(Family::Mi400),
            _ => None,
        }
    }
}

impl FromStr for Chip {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let parse = || {
            // The last two digits are hexadecimal: gfx90a.
            let lowercase = name.to_ascii_lowercase();
            let digits = lowercase.strip_prefix("gfx")?;
            let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
            let rest = u8::from_str_radix(rest, 16).ok()?;
            let chip = Self::new(major.parse().ok()?, rest >> 4, rest & 15);
            chip.family().map(|_| chip)
        };
        parse().ok_or_else(|| "expected a GPU from gfx900 to gfx1250, such as gfx942".to_owned())
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "gfx{}{:x}{:x}", self.major, self.minor, self.stepping)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip_and_give_the_family() {
        for (name, family) in [
            ("gfx90a", Family::Gfx9),
            ("gfx1030", Family::Gfx10),
            ("gfx1151", Family::Gfx11),
            ("gfx1201", Family::Gfx12),
            ("gfx1250", Family::Mi400),
        ] {
            let chip: Chip = name.parse().unwrap();
            assert_eq!((chip.to_string().as_str(), chip.family()), (name, Some(family)));
        }
    }

    #[test]
    fn other_names_are_refused() {
        for name in ["", "gfx", "gfx9", "gfx803", "mi300", "gfx9é", "gfx99999"] {
            assert!(name.parse::<Chip>().is_err(), "{name}");
        }
    }
}
