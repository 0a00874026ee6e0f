//! Naming places in memory, and showing what is there.

use std::collections::VecDeque;
use std::fmt::Write;

use isa::abi;
use job::Element;
use sim_core::{AccessKind, Address, Event, EventKind, Interests, MemoryAccess, MemorySpace, Probe};

use super::{Debugger, number};
use crate::{Error, Result};

const MOST_VALUES: u64 = 1 << 16;
const STORES_KEPT: usize = 1 << 14;

/// How to show a value. What is not given follows from the value's own type.
#[derive(Clone, Copy, Default)]
pub(super) struct Format {
    pub count: Option<u64>,
    /// One of gdb's: `d`, `u`, `x` or `f`.
    pub letter: Option<char>,
    pub size: Option<usize>,
}

impl Format {
    /// Takes `/8fw` off the front.
    pub(super) fn split(text: &str) -> Result<(Self, &str)> {
        let Some(text) = text.strip_prefix('/') else { return Ok((Self::default(), text)) };
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let letters = word.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = Some(&word[..word.len() - letters.len()]).filter(|digits| !digits.is_empty());
        let mut format = Self { count: digits.map(number).transpose()?, ..Self::default() };
        for letter in letters.chars() {
            match (letter, "bhwg".find(letter)) {
                ('d' | 'u' | 'x' | 'f', _) => format.letter = Some(letter),
                (_, Some(power)) => format.size = Some(1 << power),
                _ => {
                    return Err(Error::new(format!(
                        "`{letter}` is not a format: expected d, u, x or f, and a size b, h, w or g"
                    )));
                }
            }
        }
        Ok((format, rest.trim()))
    }

    pub(super) fn of(element: Element) -> Self {
        let letter = match element {
            // Two bytes under `/f` are an f16.
            Element::Bf16 => 'x',
            _ if element.is_float() => 'f',
            Element::I8 | Element::I16 | Element::I32 | Element::I64 => 'd',
            _ => 'u',
        };
        Self { count: None, letter: Some(letter), size: Some(element.bytes()) }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            count: self.count.or(other.count),
            letter: self.letter.or(other.letter),
            size: self.size.or(other.size),
        }
    }

    pub(super) fn bytes(self) -> u64 {
        self.size.unwrap_or(4) as u64
    }

    /// What to add below a value that may be a float, in memory whose type nobody gave.
    fn doubt(self, bits: u64) -> Option<&'static str> {
        let may_be_float =
            self.letter.is_none() && self.size.is_none() && (bits as i32).unsigned_abs() >= 1 << 24;
        may_be_float.then_some("PTX gives no type for this memory; /f after the command shows it as floats")
    }

    pub(super) fn show(self, bits: u64) -> String {
        use Element::*;
        let bytes = &bits.to_le_bytes()[..self.bytes() as usize];
        let by_size =
            |elements: [Element; 4]| elements[bytes.len().ilog2() as usize].decode(bytes).to_string();
        match self.letter {
            Some('x') => format!("{:#01$x}", bits & u64::MAX >> (64 - 8 * bytes.len()), 2 + 2 * bytes.len()),
            Some('u') => by_size([U8, U16, U32, U64]),
            Some('f') => by_size([I8, F16, F32, F64]),
            _ => by_size([I8, I16, I32, I64]),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub space: MemorySpace,
    pub address: u64,
    pub format: Format,
}

/// The latest writes to global memory that have issued. With timing, the last few have not reached it yet.
#[derive(Default)]
pub(super) struct RecentStores(VecDeque<MemoryAccess>);

impl Probe for RecentStores {
    fn interests(&self) -> Interests {
        Interests::ACCESSES
    }

    fn event(&mut self, event: &Event) {
        if let EventKind::Access(access) = &event.kind
            && access.space == MemorySpace::Global
            && access.kind != AccessKind::Load
        {
            self.0.truncate(STORES_KEPT);
            self.0.push_front(MemoryAccess::clone(access));
        }
    }
}

/// The byte that a lane's store puts at an address. The inner `None` is for an atomic, whose result is not known yet.
fn stored(access: &MemoryAccess, lane: usize, address: u64) -> Option<Option<u8>> {
    let offset =
        address.checked_sub(access.addresses[lane]).filter(|&offset| offset < access.bytes.into())? as usize;
    Some(access.data.get(offset / 4).map(|word| word[lane].to_le_bytes()[offset % 4]))
}

struct Named {
    name: String,
    place: Place,
    bytes: Option<u64>,
}

impl Debugger<'_> {
    /// The buffers, the program's variables, and the shared variables of the kernel at hand.
    fn names(&mut self) -> Result<Vec<Named>> {
        let named = |name: &str, space, address, format, bytes| Named {
            name: report::readable(&format!("`{name}`")).trim_matches('`').to_owned(),
            place: Place { space, address, format },
            bytes,
        };
        let (job, program) = (&*self.simulation.job, &self.simulation.kernels.program);
        let buffers = job.buffers.iter().zip(self.tape.addresses()).map(|(buffer, &address)| {
            named(
                &buffer.name,
                MemorySpace::Global,
                address,
                Format::of(buffer.layout.element()),
                Some(buffer.layout.bytes()),
            )
        });
        let mut names: Vec<_> = buffers.collect();
        for variable in &program.variables {
            let (Address(address), bytes) = self.tape.variable(&variable.name).unwrap_or_default();
            names.push(named(&variable.name, MemorySpace::Global, address, Format::default(), Some(bytes)));
        }
        let current = self.focus().ok().map(|(scene, _)| scene.kernel_index);
        for (_, kernel) in
            program.kernels.iter().enumerate().filter(|&(index, _)| current.is_none_or(|it| it == index))
        {
            for region in kernel.shared_variables.iter().filter(|region| !region.addresses.is_empty()) {
                let (start, bytes) = (region.addresses.start.into(), region.addresses.len() as u64);
                names.push(named(&region.name, MemorySpace::Shared, start, Format::default(), Some(bytes)));
            }
            let dynamic = kernel
                .shared_variables
                .iter()
                .filter(|region| region.addresses.is_empty())
                .map(|region| region.name.as_str());
            let start = (abi::SHARED_START + kernel.shared_bytes).into();
            names
                .extend(dynamic.map(|name| named(name, MemorySpace::Shared, start, Format::default(), None)));
        }
        names.push(named("shared", MemorySpace::Shared, abi::SHARED_START.into(), Format::default(), None));
        Ok(names)
    }

    pub(super) fn buffers(&mut self) -> Result<String> {
        let line = |Named { name, place, bytes }| {
            let bytes = bytes.map_or(String::new(), |bytes| format!(", {} bytes", report::grouped(bytes)));
            format!("{name}: {} memory at {:#x}{bytes}\n", place.space, place.address)
        };
        Ok(self.names()?.into_iter().map(line).collect())
    }

    /// `arg0`, `arg0[5]`, `tile+8`, `0x400` or `%rd3+4`, with or without gdb's `*` and `&`.
    pub(super) fn place(&mut self, text: &str, format: Format) -> Result<Place> {
        let text = text.trim_start_matches(['*', '&']);
        let text = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
        let (base, offset) = text
            .split_once('+')
            .map_or(Ok((text, 0)), |(base, offset)| number(offset).map(|it| (base, it)))?;
        let indexed = base.trim().strip_suffix(']').and_then(|base| base.split_once('['));
        if indexed.is_some_and(|(_, index)| index.contains(['[', ','])) {
            return Err(Error::new(
                "an array's shape is not known: give one index, as row * columns + column comes to",
            ));
        }
        let (base, index) = indexed
            .map_or(Ok((base.trim(), 0)), |(base, index)| number(index).map(|it| (base.trim(), it)))?;
        let names = self.names()?;
        let named = names.iter().find(|named| named.name == base);
        let mut place = match named {
            Some(named) => named.place,
            None if base.starts_with(|c: char| c.is_ascii_digit()) => at_address(number(base)?),
            None if self.is_register(base) => at_address(self.value_in_focus(base)?),
            None => {
                let hint = job::suggestion(base, names.iter().map(|named| named.name.as_str()));
                return Err(Error::new(format!("`{base}` is no buffer, variable or PTX register; {hint}")));
            }
        };
        place.format = format.or(place.format);
        let offset = index.saturating_mul(place.format.bytes()).saturating_add(offset);
        if let Some(bytes) = named.and_then(|named| named.bytes).filter(|&bytes| offset >= bytes) {
            return Err(Error::new(format!("`{text}` is past the end of `{base}`, which has {bytes} bytes")));
        }
        place.address = place.address.saturating_add(offset).min(u64::MAX / 2);
        place.format.count = place.format.count.or(indexed.map(|_| 1));
        Ok(place)
    }

    /// The value at a place, with what stores that have issued will make of it; or none if it is outside memory.
    fn read(&mut self, Place { space, address, format }: Place) -> Result<Option<(u64, u64)>> {
        let (moment, addresses) = (self.position().moment, address..address + format.bytes());
        let join = |bytes: Vec<u8>| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        if space != MemorySpace::Global {
            let (_, focus) = self.focus()?;
            let warp = self.warp_at(moment, focus)?;
            let byte = |address| {
                if space == MemorySpace::Shared {
                    warp.shared_byte(address)
                } else {
                    warp.local_byte(focus.lane, address)
                }
            };
            return Ok(addresses.map(byte).collect::<Option<_>>().map(join).map(|bits| (bits, bits)));
        }
        let (replay, stores) = self.replay_to(moment)?;
        let mut bytes = vec![0; format.bytes() as usize];
        if replay.machine.gpu.memory().read(Address(address), &mut bytes).is_err() {
            return Ok(None);
        }
        let last_stored = |address| {
            stores.0.iter().find_map(|access| {
                access.lanes.lanes().filter_map(|lane| stored(access, lane, address)).last()
            })?
        };
        let coming =
            addresses.zip(&bytes).map(|(address, &byte)| last_stored(address).unwrap_or(byte)).collect();
        Ok(Some((join(bytes), join(coming))))
    }

    /// Shows `usual` values, unless the format or an index says how many.
    pub(super) fn examine(&mut self, text: &str, usual: u64) -> Result<String> {
        let (format, name) = Format::split(text)?;
        let place = self.place(name, format)?;
        let (count, size) = (place.format.count.unwrap_or(usual), place.format.bytes());
        if count > MOST_VALUES {
            return Err(Error::new(format!(
                "at most {MOST_VALUES} values are shown at once; `run --save` keeps whole buffers"
            )));
        }
        if count == 0 {
            return Err(Error::new("a count must be at least 1"));
        }
        let (mut values, mut is_coming, mut doubt) = (Vec::new(), false, None);
        for index in 0..count {
            let Some((held, coming)) = self.read(Place { address: place.address + index * size, ..place })?
            else {
                break;
            };
            values.push(place.format.show(coming) + if held == coming { "" } else { "*" });
            is_coming |= held != coming;
            doubt = doubt.or(place.format.doubt(coming));
        }
        let width = values.iter().map(String::len).max().ok_or_else(|| {
            Error::new(format!(
                "{:#x} is outside {} memory; `info buffers` says what is where",
                place.address, place.space
            ))
        })?;
        let mut said = String::new();
        let in_row = if width > 11 { 4 } else { 8 };
        for (row, values) in values.chunks(in_row).enumerate() {
            let label = if count == 1 {
                format!("{name} =")
            } else {
                format!("{:#x}:", place.address + (row * in_row) as u64 * size)
            };
            let _ = writeln!(
                said,
                "{label}{}",
                values.iter().map(|value| format!(" {value:>width$}")).collect::<String>()
            );
        }
        let notes = is_coming.then_some("* stored, and still on its way to memory").into_iter().chain(doubt);
        Ok(notes.fold(said, |said, note| said + note + "\n"))
    }

    /// What a lane is about to do to a watched place.
    pub(super) fn describe_access(
        &mut self,
        place: Place,
        access: &MemoryAccess,
        lane: usize,
    ) -> Result<String> {
        let (_, old) = self.read(place)?.unwrap_or_default();
        let new = (0..place.format.bytes()).rev().fold(0, |bits, k| {
            bits << 8
                | stored(access, lane, place.address + k).flatten().map_or(old >> (8 * k) & 0xff, u64::from)
        });
        let doubt = place.format.doubt(old).or(place.format.doubt(new));
        let [old, new] = [old, new].map(|bits| place.format.show(bits));
        let said = match access.kind {
            AccessKind::Load => format!(": about to be read\nValue = {old}"),
            AccessKind::Store => format!(": about to be written\nOld value = {old}\nNew value = {new}"),
            _ => format!(": about to be changed by an atomic\nOld value = {old}"),
        };
        Ok(doubt.into_iter().fold(said, |said, note| said + "\n" + note))
    }
}

/// The spaces do not overlap, so an address says which it is in.
fn at_address(address: u64) -> Place {
    let within =
        |window: u64| Some(address.wrapping_sub(window)).filter(|&offset| offset < abi::WINDOW_BYTES);
    let (space, address) = match within(abi::SHARED_WINDOW).or(within(abi::LOCAL_WINDOW)).or(within(0)) {
        Some(offset) if offset < abi::WINDOW_BYTES / 2 => (MemorySpace::Shared, offset),
        Some(offset) => (MemorySpace::Local, offset),
        None => (MemorySpace::Global, address),
    };
    Place { space, address, format: Format::default() }
}
