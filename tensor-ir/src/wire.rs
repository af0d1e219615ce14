//! A program as bytes. The macro embeds one byte string per call, which rustc checks far faster than
//! the same data as nested literals. Both sides are the same version of this crate, so the encoding
//! can change freely.

use crate::*;

trait Wire: Sized {
    fn write(&self, out: &mut Vec<u8>);
    fn read(input: &mut &[u8]) -> Option<Self>;
}

impl Program {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        Self::read(&mut bytes).filter(|_| bytes.is_empty())
    }
}

/// Seven bits at a time, low bits first.
impl Wire for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *input.split_off_first()?;
            value |= Self::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

/// Types that are stored as another type.
macro_rules! stored_as {
    ($($Type:ty as $Stored:ty: $to:expr, $from:expr;)*) => {$(
        impl Wire for $Type {
            fn write(&self, out: &mut Vec<u8>) {
                let to: fn(&Self) -> $Stored = $to;
                to(self).write(out);
            }

            fn read(input: &mut &[u8]) -> Option<Self> {
                let from: fn($Stored) -> Option<Self> = $from;
                from(Wire::read(input)?)
            }
        }
    )*};
}

stored_as! {
    usize as u64: |&n| n as u64, |n| n.try_into().ok();
    i64 as u64: |&n| n as u64, |n| Some(n as i64);
    f64 as u64: |n| n.to_bits(), |n| Some(f64::from_bits(n));
    bool as u64: |&b| b.into(), |n| Some(n != 0);
    char as u64: |&c| c.into(), |n| char::from_u32(n.try_into().ok()?);
    String as Vec<char>: |s| s.chars().collect(), |chars| Some(chars.into_iter().collect());
    DType as usize: |&d| d as usize, |n| DType::ALL.get(n).copied();
    Op as usize: |&op| op as usize, |n| Op::ALL.get(n).copied();
    Reducer as usize: |&r| r as usize, |n| Reducer::ALL.get(n).copied();
    Along as usize: |&a| a as usize, |n| Along::ALL.get(n).copied();
    Option<Int> as Vec<Int>: |n| n.iter().cloned().collect(), |mut n| Some(n.pop());
}

impl<T: Wire> Wire for Box<T> {
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        T::read(input).map(Self::new)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.len().write(out);
        self.iter().for_each(|item| item.write(out));
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        (0..usize::read(input)?).map(|_| T::read(input)).collect()
    }
}

macro_rules! structs {
    ($($Type:ident { $($field:ident),* })*) => {$(
        impl Wire for $Type {
            fn write(&self, out: &mut Vec<u8>) {
                $(self.$field.write(out);)*
            }

            fn read(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::read(input)?),* })
            }
        }
    )*};
}

structs! {
    Program { tensors, indices, numbers, statements, results, limits }
    Limit { op, dtype, value }
    TensorDecl { name, role }
    Index { name, range }
    Statement { target, mode, value }
    Access { tensor, subscripts }
    Term { factor, atom }
}

macro_rules! enums {
    ($($Type:ident { $($tag:literal $Variant:ident $(($($field:ident),*))?),* })*) => {$(
        impl Wire for $Type {
            fn write(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$Variant $(($($field),*))? => {
                        out.push($tag);
                        $($($field.write(out);)*)?
                    }
                )*}
            }

            fn read(input: &mut &[u8]) -> Option<Self> {
                match input.split_off_first()? {
                    $($tag => {
                        $($(let $field = Wire::read(input)?;)*)?
                        Some(Self::$Variant $(($($field),*))?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

enums! {
    Role { 0 Input, 1 Place, 2 Defined }
    Range { 0 Axis, 1 Given(a), 2 Leading }
    Mode { 0 Define, 1 Assign, 2 Update(a) }
    Type { 0 Fixed(a), 1 OfNumber(a) }
    Scalar { 0 Float(a), 1 Int(a), 2 Bool(a), 3 Unsigned(a), 4 Complex(a, b) }
    Int { 0 Literal(a), 1 Number(a), 2 Size(a), 3 Axis(a, b), 4 Product(a), 5 Sum(a) }
    Subscript { 0 Whole(a), 1 Group(a, b), 2 Sum(a) }
    Atom { 0 One, 1 Index(a), 2 Lookup(a), 3 Quotient(a, b), 4 Remainder(a, b) }
    Expr {
        0 Literal(a), 1 Number(a), 2 Index(a), 3 Read(a), 4 Pad(a, b), 5 Call(a, b), 6 Cast(a, b),
        7 Reduce(a, b, c), 8 Along(a, b, c), 9 Keep(a, b), 10 Primitive(a, b, c)
    }
}

/// The kernels of primitives trust their operands, so only the library's own programs may have them.
impl Wire for Primitive {
    fn write(&self, _: &mut Vec<u8>) {}

    fn read(_: &mut &[u8]) -> Option<Self> {
        None
    }
}
