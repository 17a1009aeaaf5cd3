//! Reads the objects in a Python pickle as inert data. Nothing is imported, called or run.
//!
//! Values refer to each other by index, so cycles and deep nesting need no recursion and shared
//! values are never copied. Only the dictionary entries that the caller asks for are kept.

use super::limits::{MAX_PICKLE_NESTING, MAX_PICKLE_VALUES};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value<'a> {
    Integer(u64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// A class or function, by its name without the module.
    Class(&'a [u8]),
    Instance(&'a [u8]),
    Dict(usize),
    /// Something of no interest, such as a list, a float or a negative number.
    Other,
}

/// An instance that has been given its attributes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Object<'a> {
    pub class: &'a [u8],
    pub attributes: Value<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Flaw {
    #[error("the pickle is cut off")]
    CutOff,
    #[error("the pickle is damaged at byte {0}")]
    Damaged(usize),
    #[error("the pickle is nested deeper than the limit of {MAX_PICKLE_NESTING}")]
    TooDeep,
    #[error("the pickle has more values than the limit of {MAX_PICKLE_VALUES}")]
    TooLarge,
}

pub(super) struct Pickle<'a> {
    /// In the order in which they were completed.
    pub objects: Vec<Object<'a>>,
    /// What stopped the reading early. The objects before it are whole.
    pub flaw: Option<Flaw>,
    dicts: Vec<Vec<(&'a [u8], Value<'a>)>>,
}

impl<'a> Pickle<'a> {
    /// Reads `bytes`, keeping the dictionary entries and attributes that have one of the `keys`.
    pub fn read(bytes: &'a [u8], keys: &'a [&'a str]) -> Self {
        let mut machine = Machine {
            bytes,
            keys,
            position: 0,
            stack: Vec::new(),
            marks: Vec::new(),
            memo: Vec::new(),
            entries: 0,
            pickle: Self { objects: Vec::new(), flaw: None, dicts: Vec::new() },
        };
        let flaw = machine.run().err();
        Self { flaw, ..machine.pickle }
    }

    /// `dict[key]`, or `Other` if there is no such thing.
    pub fn get(&self, dict: Value, key: &str) -> Value<'a> {
        let Value::Dict(index) = dict else { return Value::Other };
        let entry = self.dicts[index].iter().find(|(name, _)| *name == key.as_bytes());
        entry.map_or(Value::Other, |&(_, value)| value)
    }
}

/// The opcodes of protocols 2 to 5 that describe data, under Python's names.
mod op {
    pub const MARK: u8 = b'(';
    pub const EMPTY_TUPLE: u8 = b')';
    pub const STOP: u8 = b'.';
    pub const POP: u8 = b'0';
    pub const POP_MARK: u8 = b'1';
    pub const BINBYTES: u8 = b'B';
    pub const SHORT_BINBYTES: u8 = b'C';
    pub const BINFLOAT: u8 = b'G';
    pub const BININT: u8 = b'J';
    pub const BININT1: u8 = b'K';
    pub const BININT2: u8 = b'M';
    pub const NONE: u8 = b'N';
    pub const REDUCE: u8 = b'R';
    pub const BINUNICODE: u8 = b'X';
    pub const EMPTY_LIST: u8 = b']';
    pub const APPEND: u8 = b'a';
    pub const BUILD: u8 = b'b';
    pub const GLOBAL: u8 = b'c';
    pub const APPENDS: u8 = b'e';
    pub const BINGET: u8 = b'h';
    pub const LONG_BINGET: u8 = b'j';
    pub const BINPUT: u8 = b'q';
    pub const LONG_BINPUT: u8 = b'r';
    pub const SETITEM: u8 = b's';
    pub const TUPLE: u8 = b't';
    pub const SETITEMS: u8 = b'u';
    pub const EMPTY_DICT: u8 = b'}';
    pub const PROTO: u8 = 0x80;
    pub const NEWOBJ: u8 = 0x81;
    pub const TUPLE1: u8 = 0x85;
    pub const TUPLE3: u8 = 0x87;
    pub const NEWTRUE: u8 = 0x88;
    pub const NEWFALSE: u8 = 0x89;
    pub const LONG1: u8 = 0x8a;
    pub const LONG4: u8 = 0x8b;
    pub const SHORT_BINUNICODE: u8 = 0x8c;
    pub const BINUNICODE8: u8 = 0x8d;
    pub const BINBYTES8: u8 = 0x8e;
    pub const EMPTY_SET: u8 = 0x8f;
    pub const ADDITEMS: u8 = 0x90;
    pub const FROZENSET: u8 = 0x91;
    pub const NEWOBJ_EX: u8 = 0x92;
    pub const STACK_GLOBAL: u8 = 0x93;
    pub const MEMOIZE: u8 = 0x94;
    pub const FRAME: u8 = 0x95;
    pub const BYTEARRAY8: u8 = 0x96;
}

struct Machine<'a> {
    bytes: &'a [u8],
    keys: &'a [&'a str],
    position: usize,
    stack: Vec<Value<'a>>,
    /// The height of the stack at each open mark.
    marks: Vec<usize>,
    memo: Vec<Value<'a>>,
    /// How many entries all dictionaries have.
    entries: usize,
    pickle: Pickle<'a>,
}

impl<'a> Machine<'a> {
    fn run(&mut self) -> Result<(), Flaw> {
        loop {
            let opcode = self.take(1)?[0];
            if opcode == op::STOP {
                return Ok(());
            }
            match self.produce(opcode)? {
                Some(value) => self.stack.push(value),
                None => self.apply(opcode)?,
            }
            let kept = self.pickle.dicts.len() + self.pickle.objects.len() + self.entries;
            if self.stack.len() + self.memo.len() + kept > MAX_PICKLE_VALUES {
                return Err(Flaw::TooLarge);
            }
        }
    }

    /// Carries out `opcode` if it is one that makes a value.
    fn produce(&mut self, opcode: u8) -> Result<Option<Value<'a>>, Flaw> {
        Ok(Some(match opcode {
            op::NONE | op::NEWTRUE | op::NEWFALSE | op::EMPTY_TUPLE | op::EMPTY_LIST | op::EMPTY_SET => {
                Value::Other
            }
            op::BINFLOAT => self.take(8).map(|_| Value::Other)?,
            op::BININT1 => Value::Integer(self.unsigned(1)?),
            op::BININT2 => Value::Integer(self.unsigned(2)?),
            op::BININT => signed(self.take(4)?),
            op::LONG1 => signed(self.counted(1)?),
            op::LONG4 => signed(self.counted(4)?),
            op::SHORT_BINUNICODE => Value::Text(self.counted(1)?),
            op::BINUNICODE => Value::Text(self.counted(4)?),
            op::BINUNICODE8 => Value::Text(self.counted(8)?),
            op::SHORT_BINBYTES => Value::Bytes(self.counted(1)?),
            op::BINBYTES => Value::Bytes(self.counted(4)?),
            op::BINBYTES8 | op::BYTEARRAY8 => Value::Bytes(self.counted(8)?),
            op::BINGET => self.recall(1)?,
            op::LONG_BINGET => self.recall(4)?,
            op::TUPLE | op::FROZENSET => self.pop_to_mark().map(|_| Value::Other)?,
            op::TUPLE1..=op::TUPLE3 => {
                self.pop(usize::from(opcode - op::TUPLE1) + 1).map(|_| Value::Other)?
            }
            op::EMPTY_DICT => {
                self.pickle.dicts.push(Vec::new());
                Value::Dict(self.pickle.dicts.len() - 1)
            }
            op::GLOBAL => {
                let _module = self.line()?;
                Value::Class(self.line()?)
            }
            op::STACK_GLOBAL => match self.pop(2)?[..] {
                [_, Value::Text(name)] => Value::Class(name),
                _ => return Err(self.damaged()),
            },
            op::NEWOBJ | op::REDUCE | op::NEWOBJ_EX => {
                match self.pop(if opcode == op::NEWOBJ_EX { 3 } else { 2 })?[0] {
                    Value::Class(name) => Value::Instance(name),
                    _ => Value::Other,
                }
            }
            _ => return Ok(None),
        }))
    }

    /// Carries out any other opcode.
    fn apply(&mut self, opcode: u8) -> Result<(), Flaw> {
        match opcode {
            op::PROTO => self.take(1).map(drop),
            op::FRAME => self.take(8).map(drop),
            op::MARK if self.marks.len() == MAX_PICKLE_NESTING => Err(Flaw::TooDeep),
            op::MARK => {
                self.marks.push(self.stack.len());
                Ok(())
            }
            op::POP | op::APPEND => self.pop(1).map(drop),
            op::POP_MARK | op::APPENDS | op::ADDITEMS => self.pop_to_mark().map(drop),
            op::MEMOIZE => self.remember(self.memo.len() as u64),
            op::BINPUT => self.unsigned(1).and_then(|index| self.remember(index)),
            op::LONG_BINPUT => self.unsigned(4).and_then(|index| self.remember(index)),
            op::SETITEM => self.pop(2).and_then(|items| self.set_items(&items)),
            op::SETITEMS => self.pop_to_mark().and_then(|items| self.set_items(&items)),
            op::BUILD => {
                let attributes = self.pop(1)?[0];
                if let Value::Instance(class) = self.top()? {
                    self.pickle.objects.push(Object { class, attributes });
                }
                Ok(())
            }
            _ => Err(self.damaged()),
        }
    }

    fn set_items(&mut self, items: &[Value<'a>]) -> Result<(), Flaw> {
        let Value::Dict(index) = self.top()? else { return Ok(()) };
        let dict = &mut self.pickle.dicts[index];
        for pair in items.chunks_exact(2) {
            let Value::Text(key) = pair[0] else { continue };
            if let Some(entry) = dict.iter_mut().find(|(name, _)| *name == key) {
                entry.1 = pair[1];
            } else if self.keys.iter().any(|wanted| wanted.as_bytes() == key) {
                dict.push((key, pair[1]));
                self.entries += 1;
            }
        }
        Ok(())
    }

    /// Python numbers what it remembers without gaps, so an index cannot ask for a huge table.
    fn remember(&mut self, index: u64) -> Result<(), Flaw> {
        if index != self.memo.len() as u64 {
            return Err(self.damaged());
        }
        self.memo.push(self.top()?);
        Ok(())
    }

    fn recall(&mut self, width: usize) -> Result<Value<'a>, Flaw> {
        let index = self.unsigned(width)?;
        self.memo.get(index as usize).copied().ok_or(self.damaged())
    }

    fn top(&self) -> Result<Value<'a>, Flaw> {
        self.stack.last().copied().ok_or(self.damaged())
    }

    fn pop(&mut self, count: usize) -> Result<Vec<Value<'a>>, Flaw> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let height = self.stack.len().checked_sub(count).filter(|&height| height >= floor);
        Ok(self.stack.split_off(height.ok_or(self.damaged())?))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Value<'a>>, Flaw> {
        let height = self.marks.pop().ok_or(self.damaged())?;
        Ok(self.stack.split_off(height))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Flaw> {
        let taken = self.bytes[self.position..].get(..length).ok_or(Flaw::CutOff)?;
        self.position += length;
        Ok(taken)
    }

    fn unsigned(&mut self, width: usize) -> Result<u64, Flaw> {
        self.take(width).map(little_endian)
    }

    /// Bytes that follow their count, which is `width` bytes wide.
    fn counted(&mut self, width: usize) -> Result<&'a [u8], Flaw> {
        let length = self.unsigned(width)?;
        self.take(usize::try_from(length).unwrap_or(usize::MAX))
    }

    fn line(&mut self) -> Result<&'a [u8], Flaw> {
        let length =
            self.bytes[self.position..].iter().position(|&byte| byte == b'\n').ok_or(Flaw::CutOff)?;
        Ok(&self.take(length + 1)?[..length])
    }

    fn damaged(&self) -> Flaw {
        Flaw::Damaged(self.position - 1)
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A two's complement number of any width.
fn signed(bytes: &[u8]) -> Value<'_> {
    let negative = bytes.last().is_some_and(|&byte| byte >= 0x80);
    if negative || bytes.iter().skip(8).any(|&byte| byte != 0) {
        Value::Other
    } else {
        Value::Integer(little_endian(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An instance of `m.C` with the attributes `a = 2**63`, `b = -1` and `c = b"xy"`.
    const INSTANCE: &[u8] = b"\x80\x04\x8c\x01m\x94\x8c\x01C\x94\x93\x94)\x81\x94}\x94(\x8c\x01a\x94\
        \x8a\x09\0\0\0\0\0\0\0\x80\0\x8c\x01b\x94J\xff\xff\xff\xff\x8c\x01c\x94C\x02xy\x94ub.";

    #[test]
    fn an_object_has_the_attributes_that_were_asked_for() {
        let values = |keys| {
            let pickle = Pickle::read(INSTANCE, keys);
            assert_eq!((pickle.flaw, pickle.objects[0].class), (None, &b"C"[..]));
            ["a", "b", "c"].map(|key| pickle.get(pickle.objects[0].attributes, key))
        };
        assert_eq!(values(&["a", "b", "c"]), [Value::Integer(1 << 63), Value::Other, Value::Bytes(b"xy")]);
        assert_eq!(values(&["c"]), [Value::Other, Value::Other, Value::Bytes(b"xy")]);
    }

    #[test]
    fn sizes_and_depth_cannot_exhaust_memory() {
        let flaw = |bytes: &[u8]| Pickle::read(bytes, &[]).flaw;
        assert_eq!(flaw(&[op::MARK; MAX_PICKLE_NESTING + 1]), Some(Flaw::TooDeep));
        assert_eq!(flaw(b"\x8e\xff\xff\xff\xff\xff\xff\xff\xff"), Some(Flaw::CutOff));
        assert_eq!(flaw(b"Nr\xff\xff\xff\xff."), Some(Flaw::Damaged(5)));
        assert_eq!(flaw(&[&b"N"[..], &[op::TUPLE1; 100_000], b"."].concat()), None);
    }

    #[test]
    fn every_cut_is_noticed_and_no_damage_panics() {
        for length in 0..INSTANCE.len() {
            assert_eq!(Pickle::read(&INSTANCE[..length], &["a"]).flaw, Some(Flaw::CutOff));
        }
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..50_000 {
            let mut bytes = INSTANCE.to_vec();
            for _ in 0..rng.usize(1..4) {
                bytes[rng.usize(..INSTANCE.len())] = rng.u8(..=op::BYTEARRAY8);
            }
            let pickle = Pickle::read(&bytes, &["a", "c"]);
            assert!(pickle.dicts.iter().all(|dict| dict.len() <= 2));
        }
    }
}
