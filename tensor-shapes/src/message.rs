//! Text with numbers in it, built during constant evaluation.

const CAPACITY: usize = 512;

pub struct Message {
    bytes: [u8; CAPACITY],
    len: usize,
}

impl Message {
    /// Replaces each `#` and the digit after it by that entry of `sizes`. Long text is cut.
    pub const fn fill(template: &str, sizes: &[Option<usize>]) -> Self {
        let mut message = Self {
            bytes: [0; CAPACITY],
            len: 0,
        };
        let mut rest = template.as_bytes();
        loop {
            rest = match rest {
                [b'#', digit @ b'0'..=b'9', rest @ ..]
                    if ((*digit - b'0') as usize) < sizes.len() =>
                {
                    match sizes[(*digit - b'0') as usize] {
                        Some(size) => message.number(size),
                        None => message.byte(b'?'),
                    }
                    rest
                }
                [byte, rest @ ..] => {
                    message.byte(*byte);
                    rest
                }
                [] => return message,
            };
        }
    }

    const fn byte(&mut self, byte: u8) {
        if self.len < CAPACITY {
            self.bytes[self.len] = byte;
            self.len += 1;
        }
    }

    const fn number(&mut self, number: usize) {
        if number >= 10 {
            self.number(number / 10);
        }
        self.byte(b'0' + (number % 10) as u8);
    }

    pub const fn as_str(&self) -> &str {
        match core::str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => "the sizes do not fit",
        }
    }
}
