//! Reads what a cubin holds besides code: sections of data, symbols, relocations and kernels' attributes.

use std::ops::Range;

use object::read::elf::ElfFile64;
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SymbolKind,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// `R_CUDA_ABS32_HI_32`: the upper half of an address, in an instruction.
const HIGH_HALF: u32 = 0x39;
/// `R_CUDA_G64`: a generic address, in data.
const GENERIC: u32 = 4;
/// `R_CUDA_8_0` to `R_CUDA_G8_56`: the eight bytes of an unaligned address one by one, and of a generic one.
const BYTES: Range<u32> = 0x4c..0x5c;
const GENERIC_FIRST_BYTE: u32 = 0x54;

/// Attributes in `.nv.info`, by nvdisasm's names without `EIATTR_`.
const MIN_STACK_SIZE: u8 = 0x12;
const REGCOUNT: u8 = 0x2f;
const NUM_BARRIERS: u8 = 0x4c;
const ANNOTATIONS: u8 = 0x55;

/// The kind of annotation that marks a spill or its refill.
const SPILL: [u8; 4] = 1_u32.to_le_bytes();

pub(super) struct Cubin<'a> {
    sections: FxHashMap<&'a str, Section<'a>>,
    /// By their index in the file.
    pub symbols: Vec<Symbol<'a>>,
}

#[derive(Default)]
pub(super) struct Section<'a> {
    pub size: u64,
    /// Empty if it is all zero.
    pub bytes: &'a [u8],
    /// In the order of their offsets.
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Default)]
pub(super) struct Symbol<'a> {
    pub name: &'a str,
    /// Empty if the cubin does not define it.
    pub section: &'a str,
    pub offsets: Range<u64>,
    pub is_data: bool,
    pub is_kernel: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Relocation {
    pub offset: u64,
    pub symbol: usize,
    pub addend: i64,
    pub is_high_half: bool,
    pub is_generic: bool,
}

/// What ptxas says that a kernel needs.
pub(super) struct Resources {
    pub registers: u32,
    pub barriers: u32,
    /// `None` if ptxas cannot tell.
    pub stack_bytes: Option<u32>,
}

impl<'a> Cubin<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> object::Result<Self> {
        /// `STO_CUDA_ENTRY`.
        const ENTRY: u8 = 0x10;
        let file = ElfFile64::<LittleEndian>::parse(bytes)?;
        let mut symbols = vec![Symbol::default()];
        for symbol in file.symbols() {
            let section = symbol.section_index().map(|index| file.section_by_index(index)?.name());
            symbols.push(Symbol {
                name: symbol.name()?,
                section: section.transpose()?.unwrap_or_default(),
                offsets: symbol.address()..symbol.address().saturating_add(symbol.size()),
                is_data: symbol.kind() == SymbolKind::Data,
                is_kernel: symbol.kind() == SymbolKind::Text && symbol.elf_symbol().st_other & ENTRY != 0,
            });
        }
        let mut sections = FxHashMap::default();
        for section in file.sections() {
            let relocation =
                |(offset, entry): (u64, object::Relocation)| match (entry.target(), entry.flags()) {
                    (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type })
                        if index.0 < symbols.len() =>
                    {
                        let (is_high_half, is_generic) =
                            (r_type == HIGH_HALF, matches!(r_type, GENERIC | GENERIC_FIRST_BYTE));
                        // The first byte stands for them all.
                        (!BYTES.contains(&r_type) || (r_type - BYTES.start).is_multiple_of(8))
                            .then_some(())?;
                        Some(Relocation {
                            offset,
                            symbol: index.0,
                            addend: entry.addend(),
                            is_high_half,
                            is_generic,
                        })
                    }
                    _ => None,
                };
            let mut relocations: Vec<_> = section.relocations().filter_map(relocation).collect();
            relocations.sort_by_key(|relocation| relocation.offset);
            sections.insert(
                section.name()?,
                Section { size: section.size(), bytes: section.data()?, relocations },
            );
        }
        Ok(Self { sections, symbols })
    }

    /// An absent section is an empty one.
    pub(super) fn section(&self, name: &str) -> &Section<'a> {
        static EMPTY: Section<'_> = Section { size: 0, bytes: &[], relocations: Vec::new() };
        self.sections.get(name).unwrap_or(&EMPTY)
    }

    pub(super) fn resources(&self, kernel: &str) -> Option<Resources> {
        let symbol = self.symbols.iter().position(|symbol| symbol.is_kernel && symbol.name == kernel)?;
        let of_kernel = |wanted: u8| {
            let mut values = self.attributes(".nv.info").filter(|(attribute, _)| *attribute == wanted);
            let value = values.find_map(|(_, value)| value.strip_prefix(&(symbol as u32).to_le_bytes()))?;
            Some(u32::from_le_bytes(*value.first_chunk()?))
        };
        let barriers =
            self.attributes(&format!(".nv.info.{kernel}")).find(|(attribute, _)| *attribute == NUM_BARRIERS);
        Some(Resources {
            registers: of_kernel(REGCOUNT)?,
            barriers: barriers.and_then(|(_, value)| value.first()).map_or(0, |&count| count.into()),
            stack_bytes: of_kernel(MIN_STACK_SIZE).filter(|&bytes| bytes != u32::MAX),
        })
    }

    /// The offsets of the instructions in a section of code that spill or refill. Not every nvdisasm lists these.
    pub(super) fn spills(&self, code: &str) -> FxHashSet<u64> {
        let attributes = self.attributes(&code.replacen(".text.", ".nv.info.", 1));
        let annotations = attributes
            .filter(|(attribute, _)| *attribute == ANNOTATIONS)
            .flat_map(|(_, value)| value.as_chunks::<4>().0.as_chunks().0);
        annotations
            .filter(|[kind, _]| *kind == SPILL)
            .map(|&[_, offset]| u32::from_le_bytes(offset).into())
            .collect()
    }

    /// Each is a format, an attribute, and two bytes that are its value or, in format 4, its value's length.
    fn attributes(&self, section: &str) -> impl Iterator<Item = (u8, &'a [u8])> + use<'a> {
        let mut rest = self.section(section).bytes;
        std::iter::from_fn(move || {
            let (header @ &[format, attribute, low, high], after) = rest.split_first_chunk()?;
            let length = if format == 4 { u16::from_le_bytes([low, high]).into() } else { 0 };
            let (value, after) = after.split_at_checked(length)?;
            rest = after;
            Some((attribute, if format == 4 { value } else { &header[2..] }))
        })
    }
}
