//! Fat binaries: the containers in which nvcc embeds a file's device code, as PTX and as machine code for each card.

use std::io::Read;

use assembler::Diagnostic;
use bytemuck::{Pod, Zeroable};

const MAGIC: u32 = 0xba55_ed50;
const PTX: u16 = 1;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const MOST_PTX_BYTES: u64 = 256 << 20;
pub(crate) const HEADER_BYTES: u64 = size_of::<Header>() as u64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: u32,
    version: u16,
    header_bytes: u16,
    body_bytes: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct EntryHeader {
    kind: u16,
    version: u16,
    header_bytes: u32,
    padded_bytes: u64,
    compressed_bytes: u32,
    _options: [u32; 2],
    architecture: u32,
    _name: [u32; 2],
    flags: u64,
    _reserved: u64,
    plain_bytes: u64,
}

/// A file's PTX for one architecture.
pub(crate) struct Ptx<'a> {
    header: EntryHeader,
    stored: &'a [u8],
}

fn damaged() -> Diagnostic {
    Diagnostic::new(
        "the program's embedded device code is damaged, or in a format that warpsim does not know",
    )
}

fn first<T: Pod>(bytes: &[u8]) -> Result<T, Diagnostic> {
    bytes.get(..size_of::<T>()).map(bytemuck::pod_read_unaligned).ok_or_else(damaged)
}

/// The size of the fat binary that starts with `header`.
pub(crate) fn size(header: &[u8]) -> Result<u64, Diagnostic> {
    let header: Header = first(header)?;
    let is_sound = header.magic == MAGIC && u64::from(header.header_bytes) >= HEADER_BYTES;
    header.body_bytes.checked_add(header.header_bytes.into()).filter(|_| is_sound).ok_or_else(damaged)
}

/// The fat binaries of an ELF section, which holds them end to end.
pub(crate) fn split(mut section: &[u8]) -> Result<Vec<&[u8]>, Diagnostic> {
    let mut all = Vec::new();
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        let rest = &section[start..];
        let (one, after) = rest.split_at_checked(size(rest)? as usize).ok_or_else(damaged)?;
        all.push(one);
        section = after;
    }
    Ok(all)
}

/// The PTX that a card would take: the newest that is no newer than it. For an older card, the oldest.
pub(crate) fn ptx(fatbin: &[u8], compute_capability: u32) -> Result<Option<Ptx<'_>>, Diagnostic> {
    let body = usize::from(first::<Header>(fatbin)?.header_bytes)..size(fatbin)? as usize;
    let (mut rest, mut found) = (fatbin.get(body).ok_or_else(damaged)?, Vec::new());
    while !rest.is_empty() {
        let header: EntryHeader = first(rest)?;
        let start = (header.header_bytes as usize).max(size_of::<EntryHeader>());
        let split = rest.get(start..).and_then(|rest| rest.split_at_checked(header.padded_bytes as usize));
        let (stored, after) = split.ok_or_else(damaged)?;
        found.extend((header.kind == PTX).then_some(Ptx { header, stored }));
        rest = after;
    }
    let distance = |ptx: &Ptx| {
        (ptx.header.architecture > compute_capability, ptx.header.architecture.abs_diff(compute_capability))
    };
    Ok(found.into_iter().min_by_key(distance))
}

impl Ptx<'_> {
    pub(crate) fn architecture(&self) -> u32 {
        self.header.architecture
    }

    pub(crate) fn text(&self) -> Result<String, Diagnostic> {
        let EntryHeader { flags, compressed_bytes, plain_bytes, .. } = self.header;
        if plain_bytes > MOST_PTX_BYTES {
            return Err(Diagnostic::new(
                "one of the program's files has more than the limit of 256 MiB of PTX",
            ));
        }
        let packed = self.stored.get(..compressed_bytes as usize).ok_or_else(damaged)?;
        let bytes = if flags & ZSTD != 0 {
            let (decoder, mut bytes) = (ruzstd::decoding::StreamingDecoder::new(packed), Vec::new());
            decoder
                .map_err(|_| damaged())?
                .take(plain_bytes)
                .read_to_end(&mut bytes)
                .map_err(|_| damaged())?;
            bytes
        } else if flags & LZ4 != 0 {
            lz4_flex::block::decompress(packed, plain_bytes as usize).map_err(|_| damaged())?
        } else {
            self.stored.to_vec()
        };
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fatbin(entries: &[(u16, u32, u64, &str)]) -> Vec<u8> {
        let mut body = Vec::new();
        for &(kind, architecture, flags, text) in entries {
            let stored = match flags {
                LZ4 => lz4_flex::block::compress(text.as_bytes()),
                ZSTD => ruzstd::encoding::compress_to_vec(
                    text.as_bytes(),
                    ruzstd::encoding::CompressionLevel::Fastest,
                ),
                _ => text.into(),
            };
            let header = EntryHeader {
                kind,
                architecture,
                flags,
                header_bytes: 64,
                padded_bytes: stored.len() as u64,
                compressed_bytes: stored.len() as u32,
                plain_bytes: text.len() as u64,
                ..Zeroable::zeroed()
            };
            body.extend([bytemuck::bytes_of(&header), &stored].concat());
        }
        let header = Header { magic: MAGIC, version: 1, header_bytes: 16, body_bytes: body.len() as u64 };
        [bytemuck::bytes_of(&header), &body].concat()
    }

    fn text(fatbin: &[u8], compute_capability: u32) -> Result<Option<String>, Diagnostic> {
        ptx(fatbin, compute_capability)?.map(|ptx| ptx.text()).transpose()
    }

    #[test]
    fn a_card_takes_the_newest_ptx_that_it_can_however_it_is_stored() {
        let all =
            fatbin(&[(2, 90, 0, "SASS"), (PTX, 75, 0, "a\0"), (PTX, 80, LZ4, "b"), (PTX, 100, ZSTD, "c")]);
        let chosen = [61, 75, 90, 120].map(|card| text(&all, card).unwrap().unwrap());
        assert_eq!(chosen, ["a", "a", "b", "c"]);
        assert_eq!(text(&fatbin(&[(2, 90, 0, "SASS")]), 90).unwrap(), None);
    }

    #[test]
    fn damage_is_refused_without_a_panic() {
        let whole = fatbin(&[(PTX, 80, LZ4, "some text, some text"), (PTX, 90, ZSTD, "more text")]);
        assert!((0..whole.len()).all(|length| text(&whole[..length], 90).is_err()));
        let with_byte_set = |at: usize| [&whole[..at], &[0xff], &whole[at + 1..]].concat();
        let refused = (0..whole.len()).filter(|&at| text(&with_byte_set(at), 90).is_err()).count();
        assert!(refused > 30, "{refused}");
    }
}
