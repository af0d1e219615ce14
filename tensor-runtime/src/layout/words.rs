//! The numbers of a layout, which every call copies and compares.

use std::ops::Deref;

const FEW: usize = 8;

#[derive(Clone, Eq)]
pub enum Words {
    /// Zeros follow the words, so that no loop depends on how many they are.
    Few(u8, [usize; FEW]),
    Many(Box<[usize]>),
}

impl Words {
    pub fn joined(sizes: &[usize], strides: &[isize]) -> Self {
        let mut words = sizes
            .iter()
            .copied()
            .chain(strides.iter().map(|&stride| stride as usize));
        match sizes.len() + strides.len() {
            len @ ..=FEW => Self::Few(
                len as u8,
                std::array::from_fn(|_| words.next().unwrap_or(0)),
            ),
            _ => Self::Many(words.collect()),
        }
    }
}

impl PartialEq for Words {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Few(len, words), Self::Few(other_len, others)) => {
                (0..FEW).fold(usize::from(len ^ other_len), |differ, n| {
                    differ | (words[n] ^ others[n])
                }) == 0
            }
            (Self::Many(words), Self::Many(others)) => words == others,
            _ => false,
        }
    }
}

impl Deref for Words {
    type Target = [usize];

    #[inline(always)]
    fn deref(&self) -> &[usize] {
        match self {
            Self::Few(len, words) => &words[..FEW.min(usize::from(*len))],
            Self::Many(words) => words,
        }
    }
}
