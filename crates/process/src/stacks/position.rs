//! Where the managed code stands on whose behalf a call is made.

use seamsan_stacks::Path;

/// On the way to a site it is carried as one word, its token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ManagedPosition {
    /// No runtime is running a line.
    Native,
    /// A runtime's own number of 63 bits for its running line and the own ones above it. It is asked for those if the site is new.
    Running(u64),
    /// The lines themselves, innermost first.
    Lines(Path),
    /// An import or a compiler is at work, whose lines do not matter.
    SetUp,
}

const HOLDS_LINES: u64 = 1 << 63;
const SET_UP: u64 = u64::MAX;

impl ManagedPosition {
    #[inline(always)]
    pub fn token(self) -> u64 {
        match self {
            Self::Native => 0,
            Self::Running(number) => number,
            Self::Lines(path) => HOLDS_LINES | path.bits(),
            Self::SetUp => SET_UP,
        }
    }

    #[inline(always)]
    pub fn of_token(token: u64) -> Self {
        match token {
            0 => Self::Native,
            SET_UP => Self::SetUp,
            _ => Path::from_bits(token ^ HOLDS_LINES).map_or(Self::Running(token), Self::Lines),
        }
    }
}
